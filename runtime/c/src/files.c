#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot(const char *action, const char *path, int number, clmlc_error *error) {
  return clmlc_fail(error, CLMLC_ERROR_FILE, "cannot %s %s: %s", action, path, strerror(number));
}

static bool map_descriptor(int file, const char *path, span *contents, clmlc_error *error) {
  struct stat status;
  if (fstat(file, &status)) return cannot("read", path, errno, error);
  if (!S_ISREG(status.st_mode)) {
    return clmlc_fail(error, CLMLC_ERROR_FILE, "cannot read %s: it is not a plain file", path);
  }
  if ((uint64_t)status.st_size > MAX_SIZE) return cannot("read", path, EFBIG, error);
  size_t size = (size_t)status.st_size;
  const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0) : "";
  if (data == MAP_FAILED) return cannot("read", path, errno, error);
  *contents = (span){data, size};
  return true;
}

bool clmlc_map_file(const char *path, span *contents, clmlc_error *error) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return cannot("read", path, errno, error);
  bool mapped = map_descriptor(file, path, contents, error);
  close(file);
  return mapped;
}

void clmlc_unmap_file(span *contents) {
  if (contents->size) munmap((void *)contents->data, contents->size);
  *contents = (span){NULL, 0};
}

void clmlc_drop_pages(span contents) {
  if (contents.size) madvise((void *)contents.data, contents.size, MADV_DONTNEED);
}

/* Returns 0, or the number of the error. */
static int write_parts(const char *path, int flags, const span *parts, size_t part_count) {
  int file = open(path, O_WRONLY | O_CLOEXEC | flags, 0666);
  if (file < 0) return errno;
  int number = 0;
  for (size_t i = 0; i < part_count && !number; i++) {
    for (size_t done = 0; done < parts[i].size && !number;) {
      ssize_t written = write(file, (const char *)parts[i].data + done, parts[i].size - done);
      if (written >= 0) {
        done += (size_t)written;
      } else if (errno != EINTR) {
        number = errno;
      }
    }
  }
  return close(file) && !number ? errno : number;
}

static int write_and_rename(const char *path, const span *parts, size_t part_count) {
  text temporary = {0};
  clmlc_print(&temporary, "%s.%ld-%" PRIx64 ".partial", path, (long)getpid(), clmlc_now_ns());
  if (temporary.failed) return ENOMEM;
  int number = write_parts(temporary.data, O_CREAT | O_EXCL, parts, part_count);
  if (!number && rename(temporary.data, path)) number = errno;
  if (number && number != EEXIST) unlink(temporary.data);
  free(temporary.data);
  return number;
}

bool clmlc_write_file(const char *path, const span *parts, size_t part_count, clmlc_error *error) {
  struct stat status;
  /* A pipe, a device or a link such as /dev/stdout must not be renamed over. */
  bool in_place = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
  int number = in_place ? write_parts(path, O_TRUNC, parts, part_count)
                        : write_and_rename(path, parts, part_count);
  return !number || cannot("write", path, number, error);
}

bool clmlc_make_directory(const char *path, unsigned mode, clmlc_error *error) {
  char *parent = strdup(path);
  if (!parent) return clmlc_out_of_memory(error);
  for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(parent, (mode_t)mode);
    *slash = '/';
  }
  free(parent);
  if (mkdir(path, (mode_t)mode) == 0) return true;
  int number = errno;
  struct stat status;
  bool exists = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
  return exists || cannot("create the folder", path, number, error);
}

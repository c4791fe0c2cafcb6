/* An entry is a magic word with the format's version, the checksum of the rest, its whole key, and
 * its value. Two keys with one file name therefore only displace each other. */
#include "cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define DEFAULT_LIMIT_MIB 256
#define ENTRY_PREFIX "runner-"
#define MAGIC "CLMLCBN1"
#define MAGIC_SIZE 8
#define HEADER_SIZE (MAGIC_SIZE + 4)
#define POCL_FREE_MIB 16
#define POCL_LARGEST_FILE (1 << 20)

static const char *setting(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

cache clmlc_open_cache(const char *directory) {
  const char *limit = setting("CLMLC_CACHE_MIB");
  cache result = {NULL, (uint64_t)(limit ? strtoul(limit, NULL, 10) : DEFAULT_LIMIT_MIB) << 20};
  if (!result.limit_bytes) return result;
  text path = {0};
  if (!directory) directory = setting("CLMLC_CACHE_DIR");
  if (directory) {
    clmlc_print(&path, "%s", directory);
  } else if (setting("XDG_CACHE_HOME")) {
    clmlc_print(&path, "%s/clmlc", setting("XDG_CACHE_HOME"));
  } else if (setting("HOME")) {
    clmlc_print(&path, "%s/.cache/clmlc", setting("HOME"));
  }
  clmlc_error ignored;
  if (path.data && clmlc_make_directory(path.data, 0700, &ignored)) {
    result.directory = path.data;
  } else {
    free(path.data);
  }
  return result;
}

bool clmlc_pocl_has_room(clmlc_error *error) {
  text path = {0};
  if (setting("POCL_CACHE_DIR")) {
    clmlc_print(&path, "%s", setting("POCL_CACHE_DIR"));
  } else if (setting("XDG_CACHE_HOME")) {
    clmlc_print(&path, "%s/pocl", setting("XDG_CACHE_HOME"));
  } else {
    clmlc_print(&path, "%s/.cache/pocl", setting("HOME") ? setting("HOME") : "/tmp");
  }
  if (path.failed) return clmlc_out_of_memory(error);
  struct statvfs disk;
  struct rlimit limit;
  bool full = !statvfs(path.data, &disk) &&
              (uint64_t)disk.f_bavail * disk.f_frsize < (uint64_t)POCL_FREE_MIB << 20;
  bool limited = !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < POCL_LARGEST_FILE;
  if (full || limited) {
    clmlc_fail(error, CLMLC_ERROR_FILE,
               "PoCL cannot write its files in %s: %s; free %d MiB there, or set POCL_CACHE_DIR to "
               "another folder",
               path.data, strerror(full ? ENOSPC : EFBIG), POCL_FREE_MIB);
  }
  free(path.data);
  return !full && !limited;
}

static char *entry_path(const cache *in, span key) {
  text path = {0};
  if (in->directory) {
    clmlc_print(&path, "%s/" ENTRY_PREFIX "%08" PRIx32 "-%zx.bin", in->directory,
                clmlc_crc32(0, key.data, key.size), key.size);
  }
  return path.data;
}

static bool holds(span file, span key) {
  const unsigned char *bytes = file.data;
  return file.size > HEADER_SIZE + key.size && !memcmp(bytes, MAGIC, MAGIC_SIZE) &&
         !memcmp(bytes + HEADER_SIZE, key.data, key.size) &&
         little_endian(bytes + MAGIC_SIZE, 4) ==
             clmlc_crc32(0, bytes + HEADER_SIZE, file.size - HEADER_SIZE);
}

bool clmlc_cache_get(const cache *in, span key, span *file, span *value) {
  char *path = entry_path(in, key);
  clmlc_error ignored;
  *file = (span){NULL, 0};
  bool found = path && clmlc_map_file(path, file, &ignored) && holds(*file, key);
  if (found) {
    size_t skipped = HEADER_SIZE + key.size;
    *value = (span){(const char *)file->data + skipped, file->size - skipped};
    utimensat(AT_FDCWD, path, NULL, 0);
  } else {
    clmlc_unmap_file(file);
  }
  free(path);
  return found;
}

void clmlc_cache_put(const cache *in, span key, span value) {
  char *path = entry_path(in, key);
  if (!path) return;
  uint32_t crc = clmlc_crc32(clmlc_crc32(0, key.data, key.size), value.data, value.size);
  unsigned char checksum[4];
  for (int i = 0; i < 4; i++) checksum[i] = (unsigned char)(crc >> 8 * i);
  span parts[] = {{MAGIC, MAGIC_SIZE}, {checksum, sizeof checksum}, key, value};
  clmlc_error ignored;
  clmlc_write_file(path, parts, COUNT_OF(parts), &ignored);
  free(path);
}

/* Returns the total size of the entries, and the name of the oldest, which the caller frees. */
static uint64_t survey(DIR *directory, char **oldest) {
  uint64_t total = 0;
  time_t oldest_time = 0;
  rewinddir(directory);
  for (struct dirent *entry; (entry = readdir(directory));) {
    struct stat status;
    if (strncmp(entry->d_name, ENTRY_PREFIX, strlen(ENTRY_PREFIX)) != 0 ||
        !strstr(entry->d_name, ".bin") || fstatat(dirfd(directory), entry->d_name, &status, 0)) {
      continue;
    }
    total += (uint64_t)status.st_size;
    if (*oldest && status.st_mtime >= oldest_time) continue;
    free(*oldest);
    *oldest = strdup(entry->d_name);
    oldest_time = status.st_mtime;
  }
  return total;
}

void clmlc_cache_trim(const cache *in) {
  DIR *directory = in->directory ? opendir(in->directory) : NULL;
  if (!directory) return;
  for (bool removed = true; removed;) {
    char *oldest = NULL;
    bool too_large = survey(directory, &oldest) > in->limit_bytes;
    removed = too_large && oldest && unlinkat(dirfd(directory), oldest, 0) == 0;
    free(oldest);
  }
  closedir(directory);
}

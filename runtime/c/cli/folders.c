#include "folders.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "npy.h"
#include "process.h"

#define OUTPUT_PREFIX "output_"

char *numbered_path(const char *folder, const char *role, size_t number) {
  text path = {0};
  clmlc_print(&path, "%s/%s_%zu.npy", folder, role, number);
  return path.data;
}

bool has_input(const char *folder, size_t number) {
  char *path = numbered_path(folder, "input", number);
  struct stat ignored;
  bool exists = !path || !lstat(path, &ignored);
  free(path);
  return exists;
}

/* Finds the next output_N.npy, and gives its N. */
static bool next_output(DIR *folder, size_t *number) {
  for (struct dirent *entry; folder && (entry = readdir(folder));) {
    if (strncmp(entry->d_name, OUTPUT_PREFIX, strlen(OUTPUT_PREFIX))) continue;
    char usual[48];
    *number = strtoul(entry->d_name + strlen(OUTPUT_PREFIX), NULL, 10);
    snprintf(usual, sizeof usual, OUTPUT_PREFIX "%zu.npy", *number);
    if (same_text(entry->d_name, usual)) return true;
  }
  return false;
}

static bool differs(const char *written, const char *read, const char *role, clmlc_error *error) {
  struct stat a, b;
  if (!read || stat(written, &a) || stat(read, &b) || !S_ISREG(a.st_mode)) return true;
  if (a.st_dev != b.st_dev || a.st_ino != b.st_ino) return true;
  return clmlc_fail(error, CLMLC_ERROR_ARGUMENT,
                    "%s is %s (%s), and would be overwritten; choose another place for the output",
                    written, role, read);
}

static bool may_replace(const char *path, const arguments *given, size_t input_count,
                        clmlc_error *error) {
  bool may = differs(path, given->artifact, "the artifact itself", error) &&
             differs(path, given->options.clml_library, "the CLML library", error);
  for (size_t i = 0; may && i < input_count; i++) {
    char *input = numbered_path(given->input_dir, "input", i);
    may = input ? differs(path, input, "an input file", error) : clmlc_out_of_memory(error);
    free(input);
  }
  return may;
}

bool refuse_overwrites(const arguments *given, size_t input_count, clmlc_error *error) {
  bool may = !given->profile || may_replace(given->profile, given, input_count, error);
  DIR *folder = opendir(given->output_dir);
  for (size_t number; may && next_output(folder, &number);) {
    char *path = numbered_path(given->output_dir, "output", number);
    may = path ? may_replace(path, given, input_count, error) &&
                     differs(path, given->profile, "the profile", error)
               : clmlc_out_of_memory(error);
    free(path);
  }
  if (folder) closedir(folder);
  return may;
}

static bool remove_outputs_from(size_t first, const char *name, clmlc_error *error) {
  DIR *folder = opendir(name);
  bool removed = true;
  for (size_t number; removed && next_output(folder, &number);) {
    if (number < first) continue;
    char *path = numbered_path(name, "output", number);
    if (!path) {
      removed = clmlc_out_of_memory(error);
    } else if (unlink(path)) {
      removed = clmlc_fail(error, CLMLC_ERROR_FILE, "cannot remove %s, of an earlier run: %s", path,
                           strerror(errno));
    } else {
      fprintf(stderr, "removed what an earlier run left: %s\n", path);
    }
    free(path);
  }
  if (folder) closedir(folder);
  return removed;
}

bool write_outputs(const char *folder, const clmlc_tensor *outputs, size_t count,
                   clmlc_error *error) {
  bool written = clmlc_make_directory(folder, 0777, error);
  hold_termination();
  for (size_t i = 0; written && i < count; i++) {
    char *path = numbered_path(folder, "output", i);
    written = path ? npy_write(path, &outputs[i], error) : clmlc_out_of_memory(error);
    free(path);
  }
  written = written && remove_outputs_from(count, folder, error);
  release_termination();
  return written;
}

/* Maps files, and writes them whole or not at all. */
#ifndef CLMLC_FILES_H
#define CLMLC_FILES_H

#include "support.h"

typedef struct {
  const void *data;
  size_t size;
} span;

bool clmlc_map_file(const char *path, span *contents, clmlc_error *error);
void clmlc_unmap_file(span *contents);

/* Lets the system drop the pages. They are read again if they are used. */
void clmlc_drop_pages(span contents);

/* Writes a temporary file, and renames it to `path`. */
bool clmlc_write_file(const char *path, const span *parts, size_t part_count, clmlc_error *error);

/* As mkdir -p. */
bool clmlc_make_directory(const char *path, unsigned mode, clmlc_error *error);

#endif

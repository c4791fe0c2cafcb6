/* A bounded cache on disk that processes share. Any failure of it only costs time. */
#ifndef CLMLC_CACHE_H
#define CLMLC_CACHE_H

#include "files.h"

typedef struct {
  char *directory; /* NULL if there is no cache. The owner frees it. */
  uint64_t limit_bytes;
} cache;

/* `directory` is NULL for the user's cache directory. */
cache clmlc_open_cache(const char *directory);

/* Finds `value` inside `file`, which the caller unmaps if there is one. */
bool clmlc_cache_get(const cache *in, span key, span *file, span *value);
void clmlc_cache_put(const cache *in, span key, span value);

/* Removes the entries that were used longest ago, until the rest are within the limit. */
void clmlc_cache_trim(const cache *in);

/* PoCL compiles through files of its own, and aborts the process if it cannot write one. */
bool clmlc_pocl_has_room(clmlc_error *error);

#endif

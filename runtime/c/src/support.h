/* Errors, text, checksums and the clock. Every source file includes this first. */
#ifndef CLMLC_SUPPORT_H
#define CLMLC_SUPPORT_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "clmlc.h"

#ifdef __GNUC__
#define PRINTF_LIKE(position) __attribute__((format(printf, position, position + 1)))
#else
#define PRINTF_LIKE(position)
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MAX_RANK 64
/* Small enough that a sum of a few sizes cannot overflow. */
#define MAX_SIZE ((size_t)(SIZE_MAX > UINT32_MAX ? UINT64_C(1) << 48 : SIZE_MAX / 4))

/* Both return false, so that a function can end with them. */
bool clmlc_fail(clmlc_error *error, clmlc_status status, const char *format, ...) PRINTF_LIKE(3);
bool clmlc_out_of_memory(clmlc_error *error);

/* Extends the message of an error, as far as there is room. */
void clmlc_add(clmlc_error *error, const char *format, ...) PRINTF_LIKE(2);

/* A string that grows. Check `failed` once, at the end, and free `data`. */
typedef struct {
  char *data;
  size_t length;
  size_t capacity;
  bool failed;
} text;

void clmlc_print(text *out, const char *format, ...) PRINTF_LIKE(2);

/* Bytes per element of a NumPy dtype, or 0 if it is unknown. */
size_t clmlc_dtype_size(const char *dtype);

/* Stops at MAX_SIZE, unless a factor is zero. */
size_t clmlc_multiply(size_t a, size_t b);
size_t clmlc_product(const size_t *factors, size_t count);

/* As zlib's crc32. */
uint32_t clmlc_crc32(uint32_t crc, const void *data, size_t size);

uint64_t clmlc_now_ns(void);

/* Ignores case. */
bool clmlc_contains(const char *whole, const char *part, size_t part_length);

static inline bool same_text(const char *a, const char *b) { return strcmp(a, b) == 0; }

static inline size_t larger(size_t a, size_t b) { return a > b ? a : b; }

static inline size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

static inline size_t round_up(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

static inline uint64_t little_endian(const unsigned char *bytes, size_t count) {
  uint64_t value = 0;
  while (count--) value = value << 8 | bytes[count];
  return value;
}

#endif

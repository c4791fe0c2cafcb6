/* Reads and writes NumPy's .npy files. */
#ifndef CLMLC_NPY_H
#define CLMLC_NPY_H

#include "files.h"

typedef struct {
  /* NULL for a type that NumPy lacks, such as bfloat16, which is saved as raw bytes. */
  const char *dtype;
  size_t element_size;
  size_t rank;
  size_t shape[MAX_RANK];
  size_t bytes;
  void *data; /* Row-major and little-endian, however it was stored. The caller frees it. */
} npy_array;

/* Errors call the file `name`. */
bool npy_parse(span file, const char *name, npy_array *out, clmlc_error *error);
bool npy_read(const char *path, npy_array *out, clmlc_error *error);
bool npy_write(const char *path, const clmlc_tensor *value, clmlc_error *error);

#endif

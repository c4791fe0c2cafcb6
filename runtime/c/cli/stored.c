#include "stored.h"

static const size_t origin[3] = {0, 0, 0};

static const tensor *find(const executable *loaded, size_t number, clmlc_error *error) {
  const plan *source = loaded->source;
  bool exists = number < source->tensors.count && loaded->places[number].handle;
  if (exists && source->tensors.at[number].storage != STORAGE_CONSTANT) {
    return &source->tensors.at[number];
  }
  clmlc_fail(error, CLMLC_ERROR_ARGUMENT, "the plan has no variable tensor %zu", number);
  return NULL;
}

static size_t size_of(const tensor *value) {
  if (!value->width) return clmlc_stored_bytes(value);
  return value->width * value->height * TEXEL_LANES * clmlc_dtype_size(value->dtype);
}

bool read_stored(const executable *loaded, size_t number, span *out, clmlc_error *error) {
  const device *on = &loaded->shared->on;
  const tensor *value = find(loaded, number, error);
  void *bytes = value ? malloc(size_of(value) + 1) : NULL;
  *out = (span){bytes, bytes ? size_of(value) : 0};
  if (!bytes) return value && clmlc_out_of_memory(error);
  if (!value->width) return clmlc_read_buffer(on, loaded->places[number], bytes, out->size, error);
  size_t extent[3] = {value->width, value->height, 1};
  cl_int status = on->api.clEnqueueReadImage(on->queue, loaded->places[number].handle, CL_TRUE,
                                             origin, extent, 0, 0, bytes, 0, NULL, NULL);
  return clmlc_driver_did(on, status, "return a tensor", error);
}

bool write_stored(const executable *loaded, size_t number, span contents, clmlc_error *error) {
  const device *on = &loaded->shared->on;
  const tensor *value = find(loaded, number, error);
  if (!value) return false;
  if (contents.size != size_of(value)) {
    return clmlc_fail(error, CLMLC_ERROR_ARGUMENT, "tensor %zu has %zu bytes, and was given %zu",
                      number, size_of(value), contents.size);
  }
  if (!value->width) return clmlc_write_buffer(on, loaded->places[number], contents, error);
  size_t extent[3] = {value->width, value->height, 1};
  cl_int status = on->api.clEnqueueWriteImage(on->queue, loaded->places[number].handle, CL_TRUE,
                                              origin, extent, 0, 0, contents.data, 0, NULL, NULL);
  return clmlc_driver_did(on, status, "take a tensor", error);
}

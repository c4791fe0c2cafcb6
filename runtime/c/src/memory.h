/* Gives tensors their places on the device. */
#ifndef CLMLC_MEMORY_H
#define CLMLC_MEMORY_H

#include "resources.h"

/* A buffer or an image. */
typedef struct {
  cl_mem handle;
  unsigned char *host; /* The same bytes, where the host and the device share them. */
  size_t size;
} place;

bool clmlc_create_buffer(resources *owner, size_t size, place *out, clmlc_error *error);

bool clmlc_create_part(resources *owner, place whole, size_t offset, size_t size, place *out,
                       clmlc_error *error);

/* A read-only image if `texels` is given. */
bool clmlc_create_image(resources *owner, image form, const void *texels, place *out,
                        clmlc_error *error);

/* Fills in `places`, by tensor number, for all but constants and state. */
bool clmlc_place_tensors(resources *owner, const plan *source, place *places, clmlc_error *error);

/* Both wait for the copy. If the memory is shared, the queue must be idle. */
bool clmlc_write_buffer(const device *on, place to, span contents, clmlc_error *error);
bool clmlc_read_buffer(const device *on, place from, void *to, size_t size, clmlc_error *error);

/* The copy is done once the queue has finished. */
bool clmlc_copy_buffer(const device *on, place from, place to, size_t size, clmlc_error *error);

#endif

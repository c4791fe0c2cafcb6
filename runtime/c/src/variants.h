/* Chooses among the variants of an artifact, by the same rules as the Python runtime. */
#ifndef CLMLC_VARIANTS_H
#define CLMLC_VARIANTS_H

#include "artifact.h"

/* The facts about a device that the choice rests on. */
typedef struct {
  size_t kind;
  char identification[768]; /* Name, version and vendor, in lower case. */
  size_t vector_lanes;
  bool images, fp64, int64, rounded_division, pocl;
  size_t max_work_group, max_image_width, max_image_height;
} capabilities;

/* By the name that plans and build options have for it. */
bool clmlc_has_feature(const capabilities *device, const char *feature);

/* Writes the numbers of the best target's variants, one for each set of shapes, to `chosen`.
 * That has room for all variants. `wanted` is NULL, TARGET or TARGET:PRECISION. */
bool clmlc_choose_variants(const artifact *contents, const capabilities *device, const char *wanted,
                           size_t *chosen, size_t *count, clmlc_error *error);

#endif

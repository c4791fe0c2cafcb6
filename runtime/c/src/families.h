/* Recognises a GPU, and says how well a target suits it, as the Python runtime does. */
#ifndef CLMLC_FAMILIES_H
#define CLMLC_FAMILIES_H

#include "support.h"

typedef struct {
  const char *name;
  int number;
} model_alias;

/* Each list ends with NULL. */
typedef struct {
  const char *name;
  const char *const *words, *const *model_prefixes;
  const model_alias *model_aliases;
  bool understates_work_groups, has_slow_sub_buffers;
  size_t first_flush, flush_period; /* In launches; 0 stands for none. */
} family;

/* NULL for a GPU of no known family. `identification` is in lower case. */
const family *clmlc_family_of(const char *identification);

/* How far the GPU target of this name is from a device. */
int clmlc_distance(const char *target, const char *identification);

#endif

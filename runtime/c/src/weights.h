/* Keeps one copy of each constant on the device, however many plans use it. */
#ifndef CLMLC_WEIGHTS_H
#define CLMLC_WEIGHTS_H

#include "memory.h"

typedef struct uploaded uploaded;

typedef struct {
  resources *owner;
  const artifact *contents;
  uploaded *constants;
} weights;

bool clmlc_start_weights(resources *owner, const artifact *contents, weights *out,
                         clmlc_error *error);

/* Fills in `places` for the constants among the tensors `numbers`, and stores them in that order.
 */
bool clmlc_place_weights(weights *held, const plan *source, size_list numbers, place *places,
                         clmlc_error *error);

#endif

/* The ties of a plan that has been read. The ports that they name come last, in their order. */
#ifndef CLMLC_TIES_H
#define CLMLC_TIES_H

#include "artifact.h"

/* Brings a consistent plan's ports into that order, and marks the tensors that lie in state. */
void clmlc_put_state_last(plan *owner);

/* How many ports the caller deals with. */
static inline size_t given_count(const plan *owner) {
  return owner->inputs.count - owner->ties.count;
}

static inline size_t returned_count(const plan *owner) {
  return owner->outputs.count - owner->ties.count;
}

static inline const tensor *input_tensor(const plan *owner, size_t input) {
  return &owner->tensors.at[owner->inputs.at[input].tensor];
}

static inline const tensor *output_tensor(const plan *owner, size_t output) {
  return &owner->tensors.at[owner->outputs.at[output].tensor];
}

/* Where a plan has an axis of the model's. The one that `grows`, unless it is NONE, is first. */
static inline size_t stored_axis(size_t grows, size_t axis) {
  if (grows == NONE || axis > grows) return axis;
  return axis == grows ? 0 : axis + 1;
}

#endif

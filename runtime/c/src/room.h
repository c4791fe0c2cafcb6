/* A plan whose sizes vary, at the sizes of one run. Its memory grows when a run needs more.
 * `numbers` are the values of its formulas. */
#ifndef CLMLC_ROOM_H
#define CLMLC_ROOM_H

#include "formulas.h"
#include "resources.h"

typedef struct {
  plan sized; /* Its tensors, steps and images are those below. */
  tensor *tensors;
  step *steps;
  image *images;
  size_t *capacity; /* By formula: the largest value that the memory was laid out for. */
  bool has_memory;
  int64_t *symbols; /* Of `sized`. They are 0 while it is at no sizes. */
} room;

bool clmlc_start_room(resources *owner, const plan *source, room *out, clmlc_error *error);

/* Refuses sizes that kernels cannot index, or that the device's images cannot have.
 * Call the functions below only with numbers that have passed. */
bool clmlc_check_limits(const room *held, const int64_t *numbers, const capabilities *device,
                        clmlc_error *error);

bool clmlc_room_holds(const room *held, const int64_t *numbers);

/* Makes `sized` a plan to allocate memory by. If `highest` is given, there is also room for what
 * earlier runs needed, and some to spare, up to those numbers. */
bool clmlc_grow_room(room *held, const int64_t *numbers, const int64_t *highest,
                     const capabilities *device, clmlc_error *error);

/* Makes `sized` the plan of one run, and checks it as a fixed plan is checked when it is read. */
bool clmlc_set_sizes(room *held, const artifact *contents, const int64_t *numbers,
                     clmlc_error *error);

#endif

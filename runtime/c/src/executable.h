/* A plan loaded on a device: memory allocated, kernels built and arguments bound, all once.
 * Where sizes vary, a run sets the grids, and the memory is made anew whenever a run outgrows it.
 */
#ifndef CLMLC_EXECUTABLE_H
#define CLMLC_EXECUTABLE_H

#include "cache.h"
#include "native.h"
#include "pinned.h"
#include "profile.h"
#include "room.h"
#include "signatures.h"
#include "spellings.h"
#include "state.h"
#include "weights.h"

/* What the executables of one session share. */
typedef struct {
  artifact contents;
  device on;
  resources owned;
  weights constants;
  state kept;
  pinned copies;
  cache binaries;
  spellings chosen;
  native_library clml;
} engine;

typedef struct {
  clmlc_native_region *handle; /* NULL where kernels run. */
  clmlc_native_note note;
} native_choice;

typedef struct {
  engine *shared;
  const candidate *chosen;
  const plan *source; /* NULL until it has been loaded. If sizes vary, it is that of `sizes`. */
  room sizes;
  resources owned;
  resources placed;   /* The memory of its tensors. */
  resources retired;  /* Outgrown memory, in which this run's inputs may still lie. */
  bool is_connected;  /* Its kernels and native regions have the memory in `places`. */
  size_t state_moves; /* As of then. */
  span *inputs;
  place *places;          /* By tensor. */
  cl_kernel *kernels;     /* By step. NULL for one that is not launched. */
  native_choice *natives; /* By region. */
  clmlc_tensor *outputs;
  void **copies; /* By output: memory to read it into, unless the caller can see it in place. */
  const void **fetched; /* By output, and then by check: its bytes in pinned memory, or NULL. */
  clmlc_region *report;
  size_t report_count;
} executable;

/* Leaves `out` unloaded on failure. */
bool clmlc_load(engine *shared, const candidate *chosen, executable *out, clmlc_error *error);
void clmlc_unload(executable *loaded);

/* Gets ready for inputs that clmlc_match_inputs has just found to fit. */
bool clmlc_take_inputs(executable *loaded, const clmlc_tensor *inputs, clmlc_error *error);

/* From those inputs to `loaded->outputs` and the new state. `run` is NULL unless profiling. */
bool clmlc_execute(executable *loaded, trace *run, clmlc_error *error);

/* The parts of a run, for a caller that looks at the tensors in between. No region may be native.
 */
bool clmlc_write_inputs(executable *loaded, trace *run, clmlc_error *error);
bool clmlc_run_step(executable *loaded, size_t number, clmlc_error *error);

#endif

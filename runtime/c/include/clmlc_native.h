/* The interface of the library that runs CLML regions natively.
 *
 * The C runner and the Python runtime load it. Applications do not call it. */
#ifndef CLMLC_NATIVE_H
#define CLMLC_NATIVE_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 300
#endif
#ifndef CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#endif

#include <CL/cl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CLMLC_NATIVE_ABI 1

typedef struct clmlc_native_device clmlc_native_device;
typedef struct clmlc_native_region clmlc_native_region;

/* What a call chose, or why it declined or failed. */
typedef struct {
  char text[512];
} clmlc_native_note;

typedef struct {
  const char *key;
  const void *data;
  size_t size;
} clmlc_native_constant;

/* Only the buffers have to outlive `prepare`. */
typedef struct {
  const char *graph; /* The region's JSON, exactly as the artifact stores it. */
  const cl_mem *inputs;
  size_t input_count;
  const cl_mem *outputs;
  size_t output_count;
  const clmlc_native_constant *constants;
  size_t constant_count;
} clmlc_native_request;

/* One CLML op, or one copy into or out of the region. */
typedef struct {
  const char *name;
  const char *const *nodes;
  size_t node_count;
  uint64_t start_ns; /* From the start of the call to `profile`. */
  uint64_t duration_ns;
  uint64_t flops;
  uint64_t bytes;
  bool is_copy;
} clmlc_native_row;

typedef struct {
  /* Agrees on a CLML version with the queue's driver. NULL if it has none in common with us.
   * `tuning_dir` may be NULL. With `tune`, regions that have no cache there are tuned. */
  clmlc_native_device *(*open)(cl_command_queue queue, const char *tuning_dir, bool tune,
                               clmlc_native_note *note);
  /* NULL if the region's portable kernels have to run. */
  clmlc_native_region *(*prepare)(clmlc_native_device *device, const clmlc_native_request *request,
                                  clmlc_native_note *note);
  /* Enqueues the region's work. */
  bool (*run)(clmlc_native_region *region, clmlc_native_note *note);
  /* Runs the region to its end, on a profiling queue. The rows last until the next call. */
  bool (*profile)(clmlc_native_region *region, const clmlc_native_row **rows, size_t *count,
                  clmlc_native_note *note);
  void (*release)(clmlc_native_region *region);
  /* After its regions have been released. */
  void (*close)(clmlc_native_device *device);
} clmlc_native_api;

/* The library's one export. NULL if it does not implement `abi`. */
const clmlc_native_api *clmlc_native_get_api(unsigned abi);

#ifdef __cplusplus
}
#endif

#endif

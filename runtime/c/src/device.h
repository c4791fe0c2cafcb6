/* One OpenCL device, with a context and an in-order queue. */
#ifndef CLMLC_DEVICE_H
#define CLMLC_DEVICE_H

#include "drivers.h"
#include "families.h"
#include "variants.h"

typedef struct {
  cl_icd_dispatch api;
  cl_platform_id platform;
  cl_device_id id;
  cl_context context;
  cl_command_queue queue;
  capabilities offers;
  char description[520];
  char driver[768]; /* Changes whenever binaries built before may not suit. */
  size_t largest_buffer;
  size_t part_alignment; /* Of the parts of a buffer, in bytes. */
  uint64_t local_memory;
  size_t pitch_alignment, base_alignment; /* In pixels; 0 without images over buffers. */
  family habits;                          /* Zeros for a CPU, or a GPU of no known family. */
  bool is_intel_cpu;
  bool is_sm_80;       /* NVIDIA's compute capability 8.0, or later. */
  bool has_own_memory; /* As a card has. */
  bool shares_memory;  /* Kernels work on host memory in place. */
} device;

/* Opens the best device that `options` allow. `out` starts as zeros, and is always closed. */
bool clmlc_open_device(const clmlc_options *options, device *out, clmlc_error *error);
void clmlc_close_device(device *on);

/* A JSON list of what the devices that `options` allow say of themselves, best first. */
bool clmlc_print_devices(const clmlc_options *options, text *out, clmlc_error *error);

/* Returns whether `status` is success. `action` completes "the device could not". */
bool clmlc_driver_did(const device *on, cl_int status, const char *action, clmlc_error *error);

#endif

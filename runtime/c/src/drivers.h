/* Opens OpenCL libraries at run time, and lists their devices. */
#ifndef CLMLC_DRIVERS_H
#define CLMLC_DRIVERS_H

#include "support.h"

#include "clmlc_native.h"

#include <CL/cl_icd.h>

#define MAX_DEVICES 32

typedef struct {
  cl_icd_dispatch api; /* Only the entries that drivers.c lists are sure to be set. */
  cl_platform_id platform;
  cl_device_id id;
} found_device;

typedef struct {
  found_device at[MAX_DEVICES];
  size_t count;
} device_list;

/* Fails if there is no device. `libraries` is NULL, or paths separated by ':'.
 * Libraries stay loaded for good, because drivers do not survive unloading. */
bool clmlc_find_devices(const char *libraries, device_list *out, clmlc_error *error);

#endif

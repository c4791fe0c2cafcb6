#include "drivers.h"

#include <dlfcn.h>

#include "exported.h"

#define MAX_PLATFORMS 16

#if UINTPTR_MAX > UINT32_MAX
#define LIB "lib64"
#else
#define LIB "lib"
#endif

/* The first of these that has a device is the system's OpenCL. */
static const char *const system_libraries[] = {
    "libOpenCL.so",
    "libOpenCL.so.1",
    "/vendor/" LIB "/libOpenCL.so",
    "/system/vendor/" LIB "/libOpenCL.so",
    "/system/" LIB "/libOpenCL.so",
    "/odm/" LIB "/libOpenCL.so",
    "libOpenCL-pixel.so",
    "libOpenCL-car.so",
    "libGLES_mali.so",
    "/vendor/" LIB "/egl/libGLES_mali.so",
    "/system/vendor/" LIB "/egl/libGLES_mali.so",
    "/vendor/" LIB "/libPVROCL.so",
    "/System/Library/Frameworks/OpenCL.framework/OpenCL",
};

#define ENTRY(name) {#name, offsetof(cl_icd_dispatch, name)}

static const struct {
  const char *name;
  size_t offset;
} entry_points[] = {
    ENTRY(clGetPlatformIDs),
    ENTRY(clGetPlatformInfo),
    ENTRY(clGetDeviceIDs),
    ENTRY(clGetDeviceInfo),
    ENTRY(clCreateContext),
    ENTRY(clReleaseContext),
    ENTRY(clCreateCommandQueue),
    ENTRY(clReleaseCommandQueue),
    ENTRY(clCreateBuffer),
    ENTRY(clCreateSubBuffer),
    ENTRY(clCreateImage),
    ENTRY(clReleaseMemObject),
    ENTRY(clCreateProgramWithSource),
    ENTRY(clCreateProgramWithBinary),
    ENTRY(clBuildProgram),
    ENTRY(clGetProgramInfo),
    ENTRY(clGetProgramBuildInfo),
    ENTRY(clReleaseProgram),
    ENTRY(clCreateKernel),
    ENTRY(clGetKernelWorkGroupInfo),
    ENTRY(clSetKernelArg),
    ENTRY(clReleaseKernel),
    ENTRY(clEnqueueReadBuffer),
    ENTRY(clEnqueueWriteBuffer),
    ENTRY(clEnqueueCopyBuffer),
    ENTRY(clEnqueueReadImage),
    ENTRY(clEnqueueWriteImage),
    ENTRY(clEnqueueNDRangeKernel),
    ENTRY(clEnqueueMapBuffer),
    ENTRY(clEnqueueUnmapMemObject),
    ENTRY(clFlush),
    ENTRY(clFinish),
    ENTRY(clGetEventProfilingInfo),
    ENTRY(clReleaseEvent),
};

typedef cl_int (*platform_lister)(cl_uint, cl_platform_id *, cl_uint *);

/* ISO C has no cast from dlsym's result to a function, so pointers are copied throughout. */
static bool find_function(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  memcpy(function, &address, sizeof address);
  return address != NULL;
}

/* The library of Pixel phones has to be switched on, and then hands out its functions itself. */
static bool bind_exports(void *library, cl_icd_dispatch *api) {
  void (*enable)(void);
  void *(*look_up)(const char *);
  if (find_function(library, "enableOpenCL", &enable)) enable();
  bool wraps = find_function(library, "loadOpenCLPointer", &look_up);
  for (size_t i = 0; i < COUNT_OF(entry_points); i++) {
    const char *name = entry_points[i].name;
    void *address = wraps ? look_up(name) : dlsym(library, name);
    if (!address) return false;
    memcpy((char *)api + entry_points[i].offset, &address, sizeof address);
  }
  return true;
}

/* A bare driver, without a loader, keeps its functions in a table that its platforms point to. */
static void bind_table(cl_platform_id platform, cl_icd_dispatch *api) {
  const char *table;
  memcpy(&table, platform, sizeof table);
  for (size_t i = 0; i < COUNT_OF(entry_points); i++) {
    memcpy((char *)api + entry_points[i].offset, table + entry_points[i].offset, sizeof(void *));
  }
}

static platform_lister bare_driver_lister(void *library) {
  void *(*look_up)(const char *);
  platform_lister lister;
  if (!find_function(library, "clGetExtensionFunctionAddress", &look_up)) return NULL;
  void *address = look_up("clIcdGetPlatformIDsKHR");
  memcpy(&lister, &address, sizeof address);
  return lister;
}

static void add_platform(found_device *found, device_list *out) {
  for (size_t i = 0; i < out->count; i++) {
    if (out->at[i].platform == found->platform) return;
  }
  cl_device_id ids[MAX_DEVICES];
  cl_uint count = 0;
  if (found->api.clGetDeviceIDs(found->platform, CL_DEVICE_TYPE_ALL, MAX_DEVICES, ids, &count)) {
    return;
  }
  for (cl_uint i = 0; i < count && out->count < MAX_DEVICES; i++) {
    found->id = ids[i];
    out->at[out->count++] = *found;
  }
}

/* Android lets some processes reach a vendor's library only through the namespace of its HALs. */
static void *open_as_vendor_library(const char *path) {
#ifdef __ANDROID__
  void *(*load)(const char *, int);
  void *support = dlopen("libvndksupport.so", RTLD_NOW | RTLD_LOCAL);
  if (support && find_function(support, "android_load_sphal_library", &load)) {
    return load(path, RTLD_NOW | RTLD_LOCAL);
  }
#endif
  (void)path;
  return NULL;
}

/* Returns why the library gave no new device, or NULL. */
static const char *add_library(const char *path, device_list *out) {
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) library = open_as_vendor_library(path);
  /* That attempt has replaced the first one's reason. */
  if (!library && !(library = dlopen(path, RTLD_NOW | RTLD_LOCAL))) return dlerror();
  found_device found;
  memset(&found, 0, sizeof found);
  bool exports_all = bind_exports(library, &found.api);
  platform_lister list = exports_all ? found.api.clGetPlatformIDs : bare_driver_lister(library);
  if (!list) return "it is not an OpenCL library";
  cl_platform_id platforms[MAX_PLATFORMS];
  cl_uint count = 0;
  if (list(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS) return "it has no platform";
  size_t before = out->count;
  for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
    found.platform = platforms[i];
    if (!exports_all) bind_table(found.platform, &found.api);
    add_platform(&found, out);
  }
  return out->count > before ? NULL : "it has no device";
}

static void add_libraries(const char *paths, device_list *out, clmlc_error *reasons) {
  while (*paths) {
    size_t length = strcspn(paths, ":");
    char *path = length ? strndup(paths, length) : NULL;
    const char *problem = path ? add_library(path, out) : NULL;
    if (problem) clmlc_add(reasons, "\n  %s: %s", path, problem);
    free(path);
    paths += length + (paths[length] == ':');
  }
}

static void add_default_libraries(device_list *out, clmlc_error *reasons) {
  for (size_t i = 0; i < COUNT_OF(system_libraries) && !out->count; i++) {
    const char *problem = add_library(system_libraries[i], out);
    if (problem && i == 0) clmlc_add(reasons, "\n  %s: %s", system_libraries[i], problem);
  }
#ifndef __ANDROID__
  add_libraries(CLMLC_HOST_DRIVERS, out, reasons);
#endif
}

bool clmlc_find_devices(const char *libraries, device_list *out, clmlc_error *error) {
  clmlc_error reasons = {CLMLC_OK, ""};
  out->count = 0;
  if (!libraries) libraries = getenv("CLMLC_OPENCL");
  if (libraries && *libraries) {
    add_libraries(libraries, out, &reasons);
  } else {
    add_default_libraries(out, &reasons);
  }
  if (out->count) return true;
#ifdef __ANDROID__
  const char *advice =
      "an app must name libOpenCL.so and libOpenCL-pixel.so in its manifest's "
      "<uses-native-library>";
#else
  const char *advice = "install a driver, or set CLMLC_OPENCL to the path of one";
#endif
  return clmlc_fail(error, CLMLC_ERROR_DEVICE, "no OpenCL device was found; %s%s", advice,
                    reasons.message);
}

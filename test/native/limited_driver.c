/* The driver at $REAL_DRIVER, behind the interface of Pixel phones' libOpenCL-pixel.so, and within
 * the limits that the environment sets: ALIGNMENT in bytes, KERNEL_GROUP, KERNEL_LOCAL_BYTES, and
 * EMBEDDED, which holds the extensions of an embedded profile. With CARD it is a GPU of that name
 * with its own memory, and it names some of the calls that it gets on standard output. */
#define CL_TARGET_OPENCL_VERSION 300

#include <CL/cl_icd.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const cl_icd_dispatch *real;
static cl_int (*list_platforms)(cl_uint, cl_platform_id *, cl_uint *);

static cl_int answer(const void *value, size_t size, void *out, size_t *size_out) {
  if (out) memcpy(out, value, size);
  if (size_out) *size_out = size;
  return CL_SUCCESS;
}

static cl_int device_info(cl_device_id id, cl_device_info query, size_t room, void *out,
                          size_t *size) {
  const char *alignment = getenv("ALIGNMENT"), *extensions = getenv("EMBEDDED");
  if (alignment && query == CL_DEVICE_MEM_BASE_ADDR_ALIGN) {
    cl_uint bits = 8 * atoi(alignment);
    return answer(&bits, sizeof bits, out, size);
  }
  if (extensions && (query == CL_DEVICE_PROFILE || query == CL_DEVICE_EXTENSIONS)) {
    const char *words = query == CL_DEVICE_PROFILE ? "EMBEDDED_PROFILE" : extensions;
    return answer(words, strlen(words) + 1, out, size);
  }
  const char *card = getenv("CARD");
  if (card && (query == CL_DEVICE_NAME || query == CL_DEVICE_VENDOR)) {
    return answer(card, strlen(card) + 1, out, size);
  }
  if (card && (query == CL_DEVICE_TYPE || query == CL_DEVICE_HOST_UNIFIED_MEMORY)) {
    cl_ulong number = query == CL_DEVICE_TYPE ? CL_DEVICE_TYPE_GPU : 0;
    return answer(&number, sizeof number, out, size);
  }
  return real->clGetDeviceInfo(id, query, room, out, size);
}

static cl_mem create_part(cl_mem whole, cl_mem_flags flags, cl_buffer_create_type type,
                          const void *information, cl_int *status) {
  const char *alignment = getenv("ALIGNMENT");
  if (getenv("CARD")) puts("a sub-buffer");
  if (alignment && ((const cl_buffer_region *)information)->origin % atoi(alignment)) {
    *status = CL_MISALIGNED_SUB_BUFFER_OFFSET;
    return NULL;
  }
  return real->clCreateSubBuffer(whole, flags, type, information, status);
}

static cl_int kernel_info(cl_kernel kernel, cl_device_id id, cl_kernel_work_group_info query,
                          size_t room, void *out, size_t *size) {
  const char *set =
      getenv(query == CL_KERNEL_WORK_GROUP_SIZE ? "KERNEL_GROUP" : "KERNEL_LOCAL_BYTES");
  if (!set) return real->clGetKernelWorkGroupInfo(kernel, id, query, room, out, size);
  cl_ulong number = strtoull(set, NULL, 10);
  return answer(&number, room, out, size);
}

static cl_int flush(cl_command_queue queue) {
  puts("a flush");
  return real->clFlush(queue);
}

static cl_int read_buffer(cl_command_queue queue, cl_mem buffer, cl_bool blocking, size_t offset,
                          size_t size, void *data, cl_uint count, const cl_event *after,
                          cl_event *event) {
  if (!blocking) puts("a read that does not wait");
  return real->clEnqueueReadBuffer(queue, buffer, blocking, offset, size, data, count, after, event);
}

void enableOpenCL(void) {
  void *(*look_up)(const char *) =
      dlsym(dlopen(getenv("REAL_DRIVER"), RTLD_NOW), "clGetExtensionFunctionAddress");
  cl_platform_id platform;
  list_platforms = look_up("clIcdGetPlatformIDsKHR");
  list_platforms(1, &platform, NULL);
  real = *(const cl_icd_dispatch **)platform;
}

void *loadOpenCLPointer(const char *name) {
  if (!real) return NULL;
  if (!strcmp(name, "clGetPlatformIDs")) return list_platforms;
  if (!strcmp(name, "clGetDeviceInfo")) return device_info;
  if (!strcmp(name, "clCreateSubBuffer")) return create_part;
  if (!strcmp(name, "clGetKernelWorkGroupInfo")) return kernel_info;
  if (!strcmp(name, "clFlush")) return flush;
  if (!strcmp(name, "clEnqueueReadBuffer")) return read_buffer;
#define PASS_ON(function) \
  if (!strcmp(name, #function)) return real->function;
#include "entry_points.h"
  return NULL;
}

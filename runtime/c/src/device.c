#include "device.h"

#include <ctype.h>
#include <stdio.h>

#include "device_rules.h"
#include "json.h"

#define NAME_SIZE 255
#define PROBE_BYTES 4096
#define HOST_UNIFIED_MEMORY 0x1035
#define COMPUTE_CAPABILITY_MAJOR_NV 0x4000

typedef struct {
  char text[NAME_SIZE];
} name;

/* A query that the device does not know gives an empty text, or zero. */

static char *query_text(const found_device *found, cl_device_info query) {
  size_t size = 0;
  found->api.clGetDeviceInfo(found->id, query, 0, NULL, &size);
  char *answer = calloc(size + 1, 1);
  if (answer && size) found->api.clGetDeviceInfo(found->id, query, size, answer, NULL);
  return answer;
}

static name query_name(const found_device *found, cl_device_info query) {
  name result = {""};
  char *answer = query_text(found, query);
  if (answer) snprintf(result.text, sizeof result.text, "%s", answer + strspn(answer, " "));
  for (size_t end = strlen(result.text); end && result.text[end - 1] == ' ';)
    result.text[--end] = 0;
  free(answer);
  return result;
}

static name platform_name(const found_device *found, cl_platform_info query) {
  name result = {""};
  found->api.clGetPlatformInfo(found->platform, query, NAME_SIZE - 1, result.text, NULL);
  return result;
}

static uint64_t query_number(const found_device *found, cl_device_info query) {
  unsigned char bytes[8] = {0};
  size_t size = 0;
  if (found->api.clGetDeviceInfo(found->id, query, 0, NULL, &size) || size > sizeof bytes) return 0;
  found->api.clGetDeviceInfo(found->id, query, size, bytes, NULL);
  return little_endian(bytes, size);
}

static bool has_extension(const found_device *found, const char *extension) {
  char *extensions = query_text(found, CL_DEVICE_EXTENSIONS);
  bool present = extensions && strstr(extensions, extension);
  free(extensions);
  return present;
}

/* Simulators claim to be every type of device, and count as GPUs. */
static bool is_cpu(const found_device *found) {
  uint64_t type = query_number(found, CL_DEVICE_TYPE);
  return (type & CL_DEVICE_TYPE_CPU) && !(type & CL_DEVICE_TYPE_GPU);
}

static bool is_pocl(const found_device *found) {
  name platform = platform_name(found, CL_PLATFORM_NAME);
  return strstr(platform.text, CLMLC_POCL_PLATFORM) != NULL;
}

static bool is_intel_cpu(const found_device *found) {
  uint64_t type = query_number(found, CL_DEVICE_TYPE) & ~(uint64_t)CL_DEVICE_TYPE_DEFAULT;
  name platform = platform_name(found, CL_PLATFORM_NAME);
  return type == CL_DEVICE_TYPE_CPU && strstr(platform.text, CLMLC_INTEL_PLATFORM);
}

/* GPUs with memory of their own, other GPUs, Intel's CPU runtime, PoCL, and then the rest. */
static int rank(const found_device *found) {
  uint64_t type = query_number(found, CL_DEVICE_TYPE) & ~(uint64_t)CL_DEVICE_TYPE_DEFAULT;
  if (type == CL_DEVICE_TYPE_GPU) return query_number(found, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 1 : 0;
  if (is_intel_cpu(found)) return 2;
  return is_pocl(found) ? 3 : 4;
}

static void sort_best_first(device_list *devices) {
  for (size_t i = 1; i < devices->count; i++) {
    for (size_t j = i; j && rank(&devices->at[j]) < rank(&devices->at[j - 1]); j--) {
      found_device better = devices->at[j];
      devices->at[j] = devices->at[j - 1];
      devices->at[j - 1] = better;
    }
  }
}

/* Platforms come before devices: PoCL names its device after the processor, which may be Intel's.
 */
enum { BY_INDEX, BY_KIND, BY_PLATFORM, BY_NAME, WAYS_TO_MATCH };

static bool matches(const found_device *found, size_t index, const char *choice, int way) {
  size_t length = strlen(choice);
  bool is_index = length < 3 && strspn(choice, "0123456789") == length;
  if (is_index || way == BY_INDEX) return is_index && strtoul(choice, NULL, 10) == index;
  if (way == BY_KIND) return same_text(choice, is_cpu(found) ? "cpu" : "gpu");
  name first = way == BY_PLATFORM ? platform_name(found, CL_PLATFORM_NAME)
                                  : query_name(found, CL_DEVICE_NAME);
  name version = query_name(found, CL_DEVICE_VERSION);
  return clmlc_contains(first.text, choice, length) ||
         (way == BY_NAME && clmlc_contains(version.text, choice, length));
}

static bool keep_matching(device_list *devices, const char *choice, clmlc_error *error) {
  for (int way = 0; way < WAYS_TO_MATCH; way++) {
    size_t kept = 0;
    for (size_t i = 0; i < devices->count; i++) {
      if (matches(&devices->at[i], i, choice, way)) devices->at[kept++] = devices->at[i];
    }
    if (kept) {
      devices->count = kept;
      return true;
    }
  }
  clmlc_fail(error, CLMLC_ERROR_DEVICE,
             "no device matches '%s'; give an index or part of a name:", choice);
  for (size_t i = 0; i < devices->count; i++) {
    name own = query_name(&devices->at[i], CL_DEVICE_NAME);
    name platform = platform_name(&devices->at[i], CL_PLATFORM_NAME);
    clmlc_add(error, "\n  %zu: %s (%s)", i, own.text, platform.text);
  }
  return false;
}

static void read_names(const found_device *found, device *out) {
  name own = query_name(found, CL_DEVICE_NAME);
  name version = query_name(found, CL_DEVICE_VERSION);
  name vendor = query_name(found, CL_DEVICE_VENDOR);
  name driver = query_name(found, CL_DRIVER_VERSION);
  name platform = platform_name(found, CL_PLATFORM_NAME);
  name platform_version = platform_name(found, CL_PLATFORM_VERSION);
  snprintf(out->description, sizeof out->description, "%s (%s)", own.text, platform.text);
  snprintf(out->driver, sizeof out->driver, "%s\n%s\n%s", platform_version.text, version.text,
           driver.text);
  snprintf(out->offers.identification, sizeof out->offers.identification, "%s %s %s", own.text,
           version.text, vendor.text);
  for (char *at = out->offers.identification; *at; at++) *at = (char)tolower((unsigned char)*at);
  const family *own_family = clmlc_family_of(out->offers.identification);
  if (own_family && !is_cpu(found)) out->habits = *own_family;
}

static void read_limits(const found_device *found, device *out) {
  capabilities *offers = &out->offers;
  offers->kind = is_cpu(found) ? KIND_CPU : KIND_GPU;
  offers->vector_lanes = (size_t)query_number(found, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT);
  offers->images = query_number(found, CL_DEVICE_IMAGE_SUPPORT);
  offers->fp64 = has_extension(found, "cl_khr_fp64");
  name profile = query_name(found, CL_DEVICE_PROFILE);
  offers->int64 = !strstr(profile.text, "EMBEDDED") || has_extension(found, "cles_khr_int64");
  offers->max_work_group = (size_t)query_number(found, CL_DEVICE_MAX_WORK_GROUP_SIZE);
  offers->max_image_width = (size_t)query_number(found, CL_DEVICE_IMAGE2D_MAX_WIDTH);
  offers->max_image_height = (size_t)query_number(found, CL_DEVICE_IMAGE2D_MAX_HEIGHT);
  uint64_t largest = query_number(found, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  out->largest_buffer = largest < MAX_SIZE ? (size_t)largest : MAX_SIZE;
  size_t alignment = (size_t)query_number(found, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
  out->part_alignment = alignment > PLACEMENT_ALIGNMENT ? alignment : PLACEMENT_ALIGNMENT;
  out->local_memory = query_number(found, CL_DEVICE_LOCAL_MEM_SIZE);
  offers->rounded_division =
      query_number(found, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
  out->has_own_memory = !is_cpu(found) && !query_number(found, HOST_UNIFIED_MEMORY);
  out->is_sm_80 = has_extension(found, "cl_nv_device_attribute_query") &&
                  query_number(found, COMPUTE_CAPABILITY_MAJOR_NV) >= 8;
  offers->pocl = is_pocl(found);
  out->is_intel_cpu = is_intel_cpu(found);
  name version = query_name(found, CL_DEVICE_VERSION);
  bool over_buffers = !strncmp(version.text, "OpenCL 2", strlen("OpenCL 2")) ||
                      has_extension(found, "image2d_from_buffer");
  if (offers->images && over_buffers) {
    size_t base = (size_t)query_number(found, CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT);
    out->pitch_alignment = (size_t)query_number(found, CL_DEVICE_IMAGE_PITCH_ALIGNMENT);
    out->base_alignment = base ? base : 1;
  }
}

/* OpenCL allows a driver to keep its own copy of host memory, so this tries it out. */
static bool host_memory_is_coherent(const device *on) {
  void *page = NULL;
  if (posix_memalign(&page, PROBE_BYTES, PROBE_BYTES)) return false;
  volatile unsigned char *bytes = memset(page, 0, PROBE_BYTES);
  cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
  cl_mem buffer = on->api.clCreateBuffer(on->context, flags, PROBE_BYTES, page, NULL);
  bool coherent = buffer != NULL;
  for (unsigned char value = 1; value <= 2 && coherent; value++) {
    bytes[0] = value;
    coherent = !on->api.clEnqueueCopyBuffer(on->queue, buffer, buffer, 0, 1, 1, 0, NULL, NULL) &&
               !on->api.clFinish(on->queue) && bytes[1] == value;
  }
  if (buffer) on->api.clReleaseMemObject(buffer);
  free(page);
  return coherent;
}

static bool start(const found_device *found, bool profile, device *out, clmlc_error *error) {
  out->api = found->api;
  out->platform = found->platform;
  out->id = found->id;
  read_names(found, out);
  read_limits(found, out);
  cl_int status;
  cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (intptr_t)found->platform, 0};
  out->context = out->api.clCreateContext(properties, 1, &out->id, NULL, NULL, &status);
  if (!clmlc_driver_did(out, status, "start", error)) return false;
  cl_command_queue_properties flags = profile ? CL_QUEUE_PROFILING_ENABLE : 0;
  out->queue = out->api.clCreateCommandQueue(out->context, out->id, flags, &status);
  if (!clmlc_driver_did(out, status, "start", error)) return false;
  out->shares_memory = out->offers.kind == KIND_CPU && host_memory_is_coherent(out);
  return true;
}

static bool find_ranked(const clmlc_options *options, device_list *out, clmlc_error *error) {
  if (!clmlc_find_devices(options->opencl, out, error)) return false;
  sort_best_first(out);
  return true;
}

typedef struct {
  const char *key;
  cl_device_info query;
} fact;

static const fact text_facts[] = {
    {"name", CL_DEVICE_NAME},       {"vendor", CL_DEVICE_VENDOR},
    {"version", CL_DEVICE_VERSION}, {"driver_version", CL_DRIVER_VERSION},
    {"profile", CL_DEVICE_PROFILE}, {"extensions", CL_DEVICE_EXTENSIONS},
};

static const fact number_facts[] = {
    {"type", CL_DEVICE_TYPE},
    {"single_fp_config", CL_DEVICE_SINGLE_FP_CONFIG},
    {"native_vector_width_float", CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT},
    {"max_compute_units", CL_DEVICE_MAX_COMPUTE_UNITS},
    {"max_work_group_size", CL_DEVICE_MAX_WORK_GROUP_SIZE},
    {"max_parameter_size", CL_DEVICE_MAX_PARAMETER_SIZE},
    {"local_mem_size", CL_DEVICE_LOCAL_MEM_SIZE},
    {"image_support", CL_DEVICE_IMAGE_SUPPORT},
    {"image2d_max_width", CL_DEVICE_IMAGE2D_MAX_WIDTH},
    {"image2d_max_height", CL_DEVICE_IMAGE2D_MAX_HEIGHT},
    {"image_pitch_alignment", CL_DEVICE_IMAGE_PITCH_ALIGNMENT},
    {"image_base_address_alignment", CL_DEVICE_IMAGE_BASE_ADDRESS_ALIGNMENT},
    {"compute_capability_major_nv", COMPUTE_CAPABILITY_MAJOR_NV},
};

static void print_facts(text *out, const found_device *found, size_t index) {
  name platform = platform_name(found, CL_PLATFORM_NAME);
  clmlc_print(out, "{\"index\": %zu", index);
  clmlc_json_text(out, "platform", platform.text);
  for (size_t i = 0; i < COUNT_OF(text_facts); i++) {
    char *answer = query_text(found, text_facts[i].query);
    if (answer) clmlc_json_text(out, text_facts[i].key, answer);
    out->failed = out->failed || !answer;
    free(answer);
  }
  for (size_t i = 0; i < COUNT_OF(number_facts); i++) {
    clmlc_json_number(out, number_facts[i].key, query_number(found, number_facts[i].query));
  }
  clmlc_print(out, "}");
}

bool clmlc_print_devices(const clmlc_options *options, text *out, clmlc_error *error) {
  device_list *all = malloc(2 * sizeof *all);
  if (!all) return clmlc_out_of_memory(error);
  device_list *allowed = all + 1;
  bool found = find_ranked(options, all, error);
  *allowed = *all;
  if (found && options->device) found = keep_matching(allowed, options->device, error);
  clmlc_print(out, "[");
  for (size_t i = 0, next = 0; found && next < allowed->count; i++) {
    if (all->at[i].id != allowed->at[next].id) continue;
    clmlc_print(out, "%s\n ", next++ ? "," : "");
    print_facts(out, &all->at[i], i);
  }
  clmlc_print(out, "\n]");
  free(all);
  return found;
}

bool clmlc_open_device(const clmlc_options *options, device *out, clmlc_error *error) {
  device_list *devices = malloc(sizeof *devices);
  if (!devices) return clmlc_out_of_memory(error);
  bool usable = find_ranked(options, devices, error);
  if (usable && options->device) usable = keep_matching(devices, options->device, error);
  bool started = false;
  for (size_t i = 0; usable && !started && i < devices->count; i++) {
    clmlc_close_device(out);
    started = start(&devices->at[i], options->profile, out, error);
  }
  free(devices);
  return started;
}

void clmlc_close_device(device *on) {
  if (on->queue) on->api.clReleaseCommandQueue(on->queue);
  if (on->context) on->api.clReleaseContext(on->context);
  memset(on, 0, sizeof *on);
}

bool clmlc_driver_did(const device *on, cl_int status, const char *action, clmlc_error *error) {
  if (status == CL_SUCCESS) return true;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY) {
    return clmlc_fail(error, CLMLC_ERROR_MEMORY,
                      "not enough memory on %s to %s; use a smaller batch, or close other sessions",
                      on->description, action);
  }
  return clmlc_fail(error, CLMLC_ERROR_DEVICE,
                    "%s could not %s (OpenCL status %d); try another device", on->description,
                    action, status);
}

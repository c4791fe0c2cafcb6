#include "programs.h"

#include <stdio.h>

#include "device_rules.h"

typedef struct {
  char text[512];
} build_options;

static const struct {
  const char *option;
  const char *const *needs; /* Features, and then NULL. */
} option_rules[] = {CLMLC_BUILD_OPTIONS};

static build_options options_for(const device *on) {
  build_options options = {""};
  for (size_t i = 0; i < COUNT_OF(option_rules); i++) {
    const char *const *need = option_rules[i].needs;
    while (*need && clmlc_has_feature(&on->offers, *need)) need++;
    if (*need) continue;
    size_t used = strlen(options.text);
    snprintf(options.text + used, sizeof options.text - used, "%s%s", used ? " " : "",
             option_rules[i].option);
  }
  return options;
}

static cl_int build(const device *on, cl_program program) {
  build_options options = options_for(on);
  return on->api.clBuildProgram(program, 1, &on->id, options.text, NULL, NULL);
}

static cl_program from_cache(const device *on, const cache *binaries, span key) {
  span file, binary;
  if (!clmlc_cache_get(binaries, key, &file, &binary)) return NULL;
  const unsigned char *bytes = binary.data;
  cl_program program =
      on->api.clCreateProgramWithBinary(on->context, 1, &on->id, &binary.size, &bytes, NULL, NULL);
  if (program && build(on, program) != CL_SUCCESS) {
    on->api.clReleaseProgram(program);
    program = NULL;
  }
  clmlc_unmap_file(&file);
  return program;
}

static void store(const device *on, const cache *binaries, span key, cl_program program) {
  size_t size = 0;
  on->api.clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL);
  unsigned char *bytes = size ? malloc(size) : NULL;
  if (bytes &&
      !on->api.clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL)) {
    clmlc_cache_put(binaries, key, (span){bytes, size});
  }
  free(bytes);
}

static void report_build(const device *on, cl_program program, cl_int status, clmlc_error *error) {
  size_t size = 0;
  on->api.clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  if (log) on->api.clGetProgramBuildInfo(program, on->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  clmlc_driver_did(on, status, "build the model's kernels", error);
  if (log && *log) clmlc_add(error, ". The driver said:\n%s", log);
  free(log);
}

static cl_program from_source(const device *on, const char *source, clmlc_error *error) {
  cl_int status;
  cl_program program = on->api.clCreateProgramWithSource(on->context, 1, &source, NULL, &status);
  if (!clmlc_driver_did(on, status, "take the model's kernels", error)) return NULL;
  status = build(on, program);
  if (status == CL_SUCCESS) return program;
  report_build(on, program, status, error);
  on->api.clReleaseProgram(program);
  return NULL;
}

static cl_program through_cache(resources *owner, const cache *binaries, const char *source,
                                clmlc_error *error) {
  const device *on = owner->on;
  build_options options = options_for(on);
  text identity = {0};
  clmlc_print(&identity, "%s\n%s\n%zu lanes\n%s\n%s", on->description, on->driver,
              on->offers.vector_lanes, options.text, source);
  span key = {identity.data, identity.length};
  /* PoCL caches kernels itself, and would compile each one again to hand over a binary. */
  bool cached = binaries->directory && !identity.failed && !on->offers.pocl;
  cl_program program = cached ? from_cache(on, binaries, key) : NULL;
  if (!program) {
    program = from_source(on, source, error);
    if (program && cached) store(on, binaries, key, program);
  }
  free(identity.data);
  return program && clmlc_own(owner, OWNED_PROGRAM, program, 0, error) ? program : NULL;
}

cl_program clmlc_build_program(resources *owner, const cache *binaries, spellings *chosen,
                               const char *source, clmlc_error *error) {
  const device *on = owner->on;
  if (on->offers.pocl && !clmlc_pocl_has_room(error)) return NULL;
  build_options options = options_for(on);
  text whole = {0};
  bool complete = clmlc_complete_source(on, binaries, options.text, chosen, source, &whole, error);
  cl_program program = complete ? through_cache(owner, binaries, whole.data, error) : NULL;
  free(whole.data);
  return program;
}

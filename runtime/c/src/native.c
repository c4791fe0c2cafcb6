#include "native.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

bool clmlc_open_native(const clmlc_options *options, const device *on, const char *cache_dir,
                       native_library *out, clmlc_error *error) {
  const char *path = options->clml_library;
  char *note = out->note.text;
  if (!path) {
    snprintf(note, sizeof out->note.text, "no CLML library was given");
    return true;
  }
  if (strchr(path, '/') && access(path, R_OK)) {
    return clmlc_fail(error, CLMLC_ERROR_FILE, "cannot read %s: %s", path, strerror(errno));
  }
  /* Where the driver lacks CLML's entry points, the library cannot be linked. */
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    snprintf(note, sizeof out->note.text, "the CLML library does not load: %s", dlerror());
    return true;
  }
  const clmlc_native_api *(*get_api)(unsigned);
  void *address = dlsym(library, "clmlc_native_get_api");
  memcpy(&get_api, &address, sizeof address);
  out->api = address ? get_api(CLMLC_NATIVE_ABI) : NULL;
  if (!out->api) {
    return clmlc_fail(error, CLMLC_ERROR_ARGUMENT,
                      "%s is not a CLML library for this runner; build both from one export", path);
  }
  out->device = out->api->open(on->queue, cache_dir, options->clml_tune, &out->note);
  return true;
}

void clmlc_close_native(native_library *library) {
  if (library->device) library->api->close(library->device);
  library->device = NULL;
}

static bool gather_buffers(const plan *source, size_list numbers, const place *places,
                           cl_mem *out) {
  for (size_t i = 0; i < numbers.count; i++) {
    const tensor *value = &source->tensors.at[numbers.at[i]];
    out[i] = places[numbers.at[i]].handle;
    if (!out[i] || value->width || value->block_size) return false;
  }
  return true;
}

clmlc_native_region *clmlc_offer_region(const native_library *library, const artifact *contents,
                                        const plan *source, const region *part, const place *places,
                                        clmlc_native_note *note) {
  *note = library->note;
  if (!library->device) return NULL;
  size_t input_count = part->inputs.count, output_count = part->outputs.count;
  cl_mem *buffers = calloc(input_count + output_count + 1, sizeof *buffers);
  clmlc_native_constant *constants = calloc(source->constants.count + 1, sizeof *constants);
  clmlc_native_region *prepared = NULL;
  if (!buffers || !constants) {
    snprintf(note->text, sizeof note->text, "out of memory");
  } else if (!gather_buffers(source, part->inputs, places, buffers) ||
             !gather_buffers(source, part->outputs, places, buffers + input_count)) {
    snprintf(note->text, sizeof note->text, "its inputs and outputs are not row-major buffers");
  } else {
    for (size_t i = 0; i < source->constants.count; i++) {
      const constant *each = &contents->constants.at[source->constants.at[i]];
      constants[i] = (clmlc_native_constant){each->key, each->contents.data, each->contents.size};
    }
    clmlc_native_request request = {.graph = part->graph,
                                    .inputs = buffers,
                                    .input_count = input_count,
                                    .outputs = buffers + input_count,
                                    .output_count = output_count,
                                    .constants = constants,
                                    .constant_count = source->constants.count};
    prepared = library->api->prepare(library->device, &request, note);
  }
  free(buffers);
  free(constants);
  return prepared;
}

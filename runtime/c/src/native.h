/* Loads the library that runs CLML regions natively, and offers regions to it. */
#ifndef CLMLC_NATIVE_LOADER_H
#define CLMLC_NATIVE_LOADER_H

#include "memory.h"

typedef struct {
  const clmlc_native_api *api;
  clmlc_native_device *device; /* NULL if every region has to run its portable kernels. */
  clmlc_native_note note;
} native_library;

/* Fails only for a path that is not such a library. A phone without CLML is no error. */
bool clmlc_open_native(const clmlc_options *options, const device *on, const char *cache_dir,
                       native_library *out, clmlc_error *error);
void clmlc_close_native(native_library *library);

/* NULL if the region's portable kernels have to run. `note` says why. */
clmlc_native_region *clmlc_offer_region(const native_library *library, const artifact *contents,
                                        const plan *source, const region *part, const place *places,
                                        clmlc_native_note *note);

#endif

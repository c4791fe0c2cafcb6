/* Builds OpenCL programs, through the cache of driver binaries. */
#ifndef CLMLC_PROGRAMS_H
#define CLMLC_PROGRAMS_H

#include "cache.h"
#include "resources.h"
#include "spellings.h"

/* NULL on failure. */
cl_program clmlc_build_program(resources *owner, const cache *binaries, spellings *chosen,
                               const char *source, clmlc_error *error);

#endif

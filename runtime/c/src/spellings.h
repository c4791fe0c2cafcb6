/* Chooses a device's spelling of each optional instruction, as the Python runtime does. */
#ifndef CLMLC_SPELLINGS_H
#define CLMLC_SPELLINGS_H

#include "cache.h"
#include "device.h"

#define MAX_INSTRUCTIONS 16

/* What has been chosen on one device. It starts as zeros. */
typedef struct {
  const char *const *pieces[MAX_INSTRUCTIONS]; /* By instruction. NULL until a program needs it. */
} spellings;

/* Appends the spellings that `source` can use, and then `source`. `options` are the compiler's. */
bool clmlc_complete_source(const device *on, const cache *verdicts, const char *options,
                           spellings *chosen, const char *source, text *out, clmlc_error *error);

/* The name of each instruction's form, after a space. Those that no program has needed have "?". */
void clmlc_print_forms(const spellings *chosen, text *out);

#endif

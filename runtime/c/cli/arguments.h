/* The command line of clmlc-run. */
#ifndef CLMLC_ARGUMENTS_H
#define CLMLC_ARGUMENTS_H

#include "support.h"

typedef struct {
  const char *artifact;
  const char *input_dir, *output_dir; /* NULL if the artifact is only to be described. */
  const char *profile;
  size_t runs;
  bool no_clml;
  bool lists_devices, serves; /* Neither takes an artifact. */
  clmlc_options options;
} arguments;

/* Exits if the command line is malformed, or asks for help. */
arguments parse_arguments(int count, char **words);

#endif

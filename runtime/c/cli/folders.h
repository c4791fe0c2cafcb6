/* The numbered files in the input and output folders. */
#ifndef CLMLC_FOLDERS_H
#define CLMLC_FOLDERS_H

#include "support.h"

#include "arguments.h"

/* FOLDER/ROLE_NUMBER.npy, or NULL without memory. Free it. */
char *numbered_path(const char *folder, const char *role, size_t number);

bool has_input(const char *folder, size_t number);

/* Fails if an output or the profile is a file that the run reads, by whatever name or link. */
bool refuse_overwrites(const arguments *given, size_t input_count, clmlc_error *error);

/* Also removes the outputs of an earlier run, and says so. */
bool write_outputs(const char *folder, const clmlc_tensor *outputs, size_t count,
                   clmlc_error *error);

#endif

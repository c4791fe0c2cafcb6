/* Any tensor of a loaded plan, as it is stored. The queue must be idle. */
#ifndef CLMLC_STORED_H
#define CLMLC_STORED_H

#include "executable.h"

/* Free `out->data`, whatever the result. */
bool read_stored(const executable *loaded, size_t number, span *out, clmlc_error *error);
bool write_stored(const executable *loaded, size_t number, span contents, clmlc_error *error);

#endif

/* Describes this machine's devices and processor, from which Python derives their targets. */
#ifndef CLMLC_INVENTORY_H
#define CLMLC_INVENTORY_H

#include "support.h"

bool print_inventory(const clmlc_options *options, text *out, clmlc_error *error);

#endif

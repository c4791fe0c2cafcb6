/* Watches over a process whose driver may crash or hang. */
#ifndef CLMLC_SUPERVISOR_H
#define CLMLC_SUPERVISOR_H

#include "support.h"

/* Returns only in a child, or with false if there can be none. The parent passes standard input on
 * to it, and kills it when that ends. If the child ends first, the parent prints the line
 * "died signal N" or "died status N", which tells a crash from a broken connection. */
bool continue_supervised(void);

#endif

/* A run's copies through pinned host memory, which a card reads and writes while the host goes on.
 * What finds no room there is left to the caller, and makes room for the next run. */
#ifndef CLMLC_PINNED_H
#define CLMLC_PINNED_H

#include "memory.h"

/* It starts as zeros. */
typedef struct {
  place room;
  size_t used, wanted;
} pinned;

/* Starts a copy to the device, if it can. The caller may then change `contents`. */
bool clmlc_send_pinned(const device *on, pinned *copies, place to, span contents);

/* Starts a copy to the host. Returns where it will be once the queue has finished, or NULL. */
const void *clmlc_fetch_pinned(const device *on, pinned *copies, place from, size_t size);

/* Between runs, with the queue idle. */
void clmlc_reset_pinned(const device *on, pinned *copies);
void clmlc_release_pinned(const device *on, pinned *copies);

#endif

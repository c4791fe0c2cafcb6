/* Owns memory and OpenCL objects, and releases them together, newest first. */
#ifndef CLMLC_RESOURCES_H
#define CLMLC_RESOURCES_H

#include "device.h"

typedef enum { OWNED_HEAP, OWNED_PAGES, OWNED_MEMORY, OWNED_PROGRAM, OWNED_KERNEL } resource_kind;

typedef struct resource resource;

typedef struct {
  const device *on;
  resource *newest;
} resources;

/* Takes `object` over. On failure it has been released. `size` is for pages only. */
bool clmlc_own(resources *owner, resource_kind kind, void *object, size_t size, clmlc_error *error);

/* Zeroed memory, or NULL. */
void *clmlc_allocate(resources *owner, size_t count, size_t size, clmlc_error *error);

/* The queue must be idle. */
void clmlc_release_all(resources *owner);

#endif

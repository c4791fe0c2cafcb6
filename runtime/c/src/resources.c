#include "resources.h"

#include <sys/mman.h>

struct resource {
  resource_kind kind;
  void *object;
  size_t size;
  resource *older;
};

static void release(const device *on, const resource *owned) {
  switch (owned->kind) {
    case OWNED_HEAP: free(owned->object); break;
    case OWNED_PAGES: munmap(owned->object, owned->size); break;
    case OWNED_MEMORY: on->api.clReleaseMemObject(owned->object); break;
    case OWNED_PROGRAM: on->api.clReleaseProgram(owned->object); break;
    case OWNED_KERNEL: on->api.clReleaseKernel(owned->object); break;
  }
}

bool clmlc_own(resources *owner, resource_kind kind, void *object, size_t size,
               clmlc_error *error) {
  resource entry = {kind, object, size, owner->newest};
  resource *stored = malloc(sizeof *stored);
  if (!stored) {
    release(owner->on, &entry);
    return clmlc_out_of_memory(error);
  }
  *stored = entry;
  owner->newest = stored;
  return true;
}

void *clmlc_allocate(resources *owner, size_t count, size_t size, clmlc_error *error) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) clmlc_out_of_memory(error);
  return memory && clmlc_own(owner, OWNED_HEAP, memory, 0, error) ? memory : NULL;
}

void clmlc_release_all(resources *owner) {
  while (owner->newest) {
    resource *owned = owner->newest;
    owner->newest = owned->older;
    release(owner->on, owned);
    free(owned);
  }
}

// Places a region's tensors in on-chip memory, and the rest in buffers that they share.
#ifndef CLMLC_CLML_MEMORY_PLAN_H
#define CLMLC_CLML_MEMORY_PLAN_H

#include <cstddef>
#include <vector>

namespace clmlc {

// A tensor is live from the moment `first` to the moment `last`, inclusive.
struct Lifetime {
  size_t bytes;
  size_t first, last;
  bool may_be_on_chip;
};

struct Placement {
  bool on_chip;
  size_t where;  // An offset on the chip, or the number of a buffer.
};

struct MemoryPlan {
  std::vector<Placement> placements;  // In the order of the lifetimes.
  std::vector<size_t> buffer_bytes;
};

MemoryPlan plan_memory(const std::vector<Lifetime> &lifetimes, size_t chip_bytes);

}  // namespace clmlc

#endif

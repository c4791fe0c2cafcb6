#include "memory_plan.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

namespace clmlc {
namespace {

constexpr size_t kChipAlignment = 4096;

class Chip {
 public:
  explicit Chip(size_t bytes) : bytes_(bytes - bytes % kChipAlignment) {}

  // Takes the smallest gap that fits. Using its ends in turn keeps the middle of the chip whole.
  std::optional<size_t> place(const Lifetime &tensor) {
    const size_t size = (tensor.bytes + kChipAlignment - 1) / kChipAlignment * kChipAlignment;
    std::optional<Gap> best;
    for (const Gap &gap : gaps_at(tensor.first)) {
      if (gap.size >= size && (!best || gap.size < best->size)) best = gap;
    }
    if (!best) return std::nullopt;
    const size_t offset = at_end_ ? best->start + best->size - size : best->start;
    at_end_ = !at_end_;
    taken_[offset] = {size, tensor.last};
    return offset;
  }

 private:
  struct Gap {
    size_t start, size;
  };
  struct Block {
    size_t size, last;
  };

  std::vector<Gap> gaps_at(size_t now) {
    std::vector<Gap> gaps;
    size_t start = 0;
    for (auto block = taken_.begin(); block != taken_.end();) {
      if (block->second.last < now) {
        block = taken_.erase(block);
        continue;
      }
      gaps.push_back({start, block->first - start});
      start = block->first + block->second.size;
      ++block;
    }
    gaps.push_back({start, bytes_ - start});
    return gaps;
  }

  size_t bytes_;
  bool at_end_ = false;
  std::map<size_t, Block> taken_;
};

class Pool {
 public:
  // Takes the smallest idle buffer that fits, or else enlarges the largest idle one.
  size_t place(const Lifetime &tensor) {
    std::optional<size_t> best;
    for (size_t i = 0; i < sizes.size(); i++) {
      if (busy_until_[i] < tensor.first && (!best || suits_better(i, *best, tensor.bytes)))
        best = i;
    }
    if (!best) {
      best = sizes.size();
      sizes.push_back(0);
      busy_until_.push_back(0);
    }
    sizes[*best] = std::max(sizes[*best], tensor.bytes);
    busy_until_[*best] = tensor.last;
    return *best;
  }

  std::vector<size_t> sizes;

 private:
  bool suits_better(size_t one, size_t other, size_t bytes) const {
    if (sizes[other] < bytes) return sizes[one] > sizes[other];
    return bytes <= sizes[one] && sizes[one] < sizes[other];
  }

  std::vector<size_t> busy_until_;
};

}  // namespace

MemoryPlan plan_memory(const std::vector<Lifetime> &lifetimes, size_t chip_bytes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return lifetimes[a].first < lifetimes[b].first; });
  Chip chip(chip_bytes);
  Pool pool;
  std::vector<Placement> placements(lifetimes.size());
  for (size_t i : order) {
    const auto offset = lifetimes[i].may_be_on_chip ? chip.place(lifetimes[i]) : std::nullopt;
    placements[i] = offset ? Placement{true, *offset} : Placement{false, pool.place(lifetimes[i])};
  }
  return {placements, pool.sizes};
}

}  // namespace clmlc

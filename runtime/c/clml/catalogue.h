// The regions that this library was generated for.
#ifndef CLMLC_CLML_CATALOGUE_H
#define CLMLC_CLML_CATALOGUE_H

#include <string_view>

#include "graph.h"

namespace clmlc {

struct Recipe {
  uint64_t fingerprint;  // Of the region's JSON graph.
  int min_version;
  void (*build)(Graph &graph);

  void require_version(const Driver &driver) const {
    if (driver.version >= min_version) return;
    throw Failure("it needs CLML " + std::to_string(min_version) + ", and the agreed version is " +
                  std::to_string(driver.version));
  }
};

// Defined in the generated regions.cc.
const std::vector<Recipe> &recipes();

// 64-bit FNV-1a.
inline uint64_t fingerprint(std::string_view bytes) {
  uint64_t hash = 0xCBF29CE484222325;
  for (char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3;
  return hash;
}

}  // namespace clmlc

#endif

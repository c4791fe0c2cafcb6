// The regions of a dump, and the files of their tensors.
#ifndef CLMLC_RERUN_CASES_H
#define CLMLC_RERUN_CASES_H

#include "catalogue.h"

namespace clmlc {

struct DumpedTensor {
  const char *file;  // Without .npy.
  const char *name;
  Value value;
};

struct Case {
  const char *folder;
  const char *name;
  size_t recipe;
  size_t input_count, output_count;
  std::vector<const char *> constants;
  std::vector<DumpedTensor> intermediates;  // Those that the dump has, in the order of their ops.
};

// Defined in the generated cases.cc.
const std::vector<Case> &cases();

}  // namespace clmlc

#endif

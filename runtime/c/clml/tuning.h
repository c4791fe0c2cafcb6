// CLML's tuning cache for one region, and its file. Any failure of the file only costs speed.
#ifndef CLMLC_CLML_TUNING_H
#define CLMLC_CLML_TUNING_H

#include "catalogue.h"

namespace clmlc {

class Tuning {
 public:
  // Loads the region's file from `directory`, unless that is empty.
  Tuning(const Driver &driver, const Recipe &recipe, const std::string &directory,
         Cleanup &cleanup);

  // Times each op on a queue of its own, and saves the result.
  void tune(const std::vector<Op> &ops, cl_ml_tensor_mem_desc_set_qcom memory);

  cl_ml_tuningcache_qcom cache = nullptr;
  bool loaded = false;

 private:
  bool load();
  void save();

  const Driver &driver_;
  std::string path_;
};

}  // namespace clmlc

#endif

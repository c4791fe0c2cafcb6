// A region that is ready to run natively: its ops created, its memory bound, its calls recorded.
#ifndef CLMLC_CLML_REGION_H
#define CLMLC_CLML_REGION_H

#include "memory_plan.h"
#include "tuning.h"

namespace clmlc {

struct Settings {
  std::string tuning_dir;
  bool tune = false;
  bool record = false;        // On-chip memory lasts only for a recording, so it comes with this.
  bool keep_tensors = false;  // Tensors share no memory, so that `read` works for each.
};

class Region {
 public:
  // Throws if the driver refuses anything. The request is not used afterwards.
  Region(const Driver &driver, const Recipe &recipe, const clmlc_native_request &request,
         const Settings &settings);
  ~Region();

  void run();
  const std::vector<clmlc_native_row> &profile();
  // The row-major bytes of a value.
  std::vector<char> read(Value value);
  // The version and the features in use.
  const std::string &summary() const { return summary_; }

 private:
  std::vector<Lifetime> lifetimes(bool keep_tensors) const;
  cl_mem allocate(size_t bytes, std::optional<size_t> chip_offset = std::nullopt);
  size_t place_tensors(const Settings &settings);
  void upload_constants();
  void bind_memory();
  void record();
  void copy_in(const Port &port, cl_event *event);
  void copy_out(const Port &port, cl_event *event);
  void enqueue(cl_command_queue queue, const Op &op, cl_event *event);

  const Driver &driver_;
  Cleanup cleanup_;
  Tuning tuning_;
  Graph graph_;
  cl_ml_tensor_mem_desc_set_qcom memory_ = nullptr;
  cl_recording_qcom recording_ = nullptr;
  std::vector<clmlc_native_row> rows_;
  std::string summary_;
};

}  // namespace clmlc

#endif

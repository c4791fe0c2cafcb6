// The objects of the test double, and the rules that it holds its caller to.
//
// These variables of the environment are read at each call:
//   CLML_DOUBLE_VERSIONS    the versions to offer, such as "1 2 3"; none means no CLML
//   CLML_DOUBLE_EXTENSIONS  further extensions to claim
//   CLML_DOUBLE_CHIP_BYTES  the size of the on-chip memory
//   CLML_DOUBLE_REFUSE      fails every call whose name contains this
//   CLML_DOUBLE_LOG         a file that gets each call's name, each "violation: ...", and
//                           "all released" whenever the last object goes
#ifndef CLML_DOUBLE_DOUBLE_H
#define CLML_DOUBLE_DOUBLE_H

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS

#include <CL/cl_icd.h>

#include <array>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "interface.h"

namespace clml_double {

using Dims = std::array<size_t, 4>;
using Bytes = std::vector<char>;

// Row-major. An absent operand is empty.
struct Array {
  Dims dims = {};
  std::vector<float> values;

  size_t index(size_t n, size_t c, size_t h, size_t w) const {
    return ((n * dims[1] + c) * dims[2] + h) * dims[3] + w;
  }
  float at(size_t n, size_t c, size_t h, size_t w) const { return values.at(index(n, c, h, w)); }
};

using Compute = std::function<void(const std::vector<Array> &inputs, Array &output)>;

}  // namespace clml_double

struct DoubleTensor {
  cl_channel_type type;
  cl_ml_tensor_layout_qcom layout;
  clml_double::Dims dims;  // Zeros if it is unused.
  bool is_parameter;
  DoubleTensor *scales;  // Of packed weights.
  int users;
  const cl_ml_quantization_desc_qcom *quantisation;  // The caller's own, which is not copied.
};

struct DoubleOp {
  std::vector<DoubleTensor *> inputs;
  DoubleTensor *output;
  clml_double::Compute compute;
  DoubleTuningCache *tuning;
};

struct DoubleTuningCache {
  std::string contents;
  bool has_ops;
};

struct DoubleMemorySet {
  std::map<DoubleTensor *, cl_mem> memory;
};

struct DoubleRecording {
  std::vector<std::pair<DoubleOp *, DoubleMemorySet *>> ops;
  bool ended;
};

struct _cl_event {
  cl_ulong start, end;
};

namespace clml_double {

struct State {
  int version = 0;                           // That of the table which was asked for last.
  std::map<const void *, std::string> live;  // With their kinds.
  std::map<cl_command_queue, DoubleRecording *> recordable_queues;
  std::map<cl_context, cl_mem> chips;
  std::set<cl_mem> on_chip;
};

State &state();
std::string setting(const char *name);
void log(const std::string &line);

// Logs and refuses the call `name`, or runs `body`. A rule that it breaks fails the call.
cl_int guarded(const std::string &name, const std::function<void()> &body);
void require(bool condition, const std::string &rule);
void require_live(const void *object, const char *kind);

void remember(const void *object, const char *kind);
void forget(const void *object, const char *kind);

// Times `work`, and gives the caller an event for it if there is room for one.
void with_event(cl_event *event, const std::function<void()> &work);

// The functions of the real driver that an OpenCL object belongs to.
inline const cl_icd_dispatch &real(const void *object) {
  return **static_cast<const cl_icd_dispatch *const *>(object);
}

size_t element_count(const Dims &dims);
void require_quantisation_kept(Tensor tensor);
Array load(cl_command_queue queue, Tensor tensor, const DoubleMemorySet &set);
void store(cl_command_queue queue, Tensor tensor, const DoubleMemorySet &set, const Array &array);

// Each fills in its part of the newest table.
void add_tensor_functions(CLMLInterfaceV5QCOM &table, UntilVersion3 &old);
void add_execution_functions(CLMLInterfaceV5QCOM &table);
void add_convolution_functions(CLMLInterfaceV5QCOM &table);
void add_op_functions(CLMLInterfaceV5QCOM &table);

}  // namespace clml_double

#endif

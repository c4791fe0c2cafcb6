// The tensors and ops of one region, as they are created in CLML.
#ifndef CLMLC_CLML_GRAPH_H
#define CLMLC_CLML_GRAPH_H

#include <array>
#include <memory>
#include <optional>

#include "driver.h"

namespace clmlc {

enum class Type { f32, f16, packed_int4 };
enum class Usage { unused, parameter, convolutional, transformer };

using Shape = std::vector<cl_uint>;
using Dims = std::array<cl_uint, 4>;

size_t element_count(const Dims &dims);
size_t element_size(Type type);

// A row-major tensor of the region's JSON graph, by its number there.
struct Value {
  size_t number;
};

// How CLML holds a value. Ops differ in the forms that they take, so a value may have several.
struct Form {
  Dims dims;
  cl_ml_tensor_layout_qcom layout = CL_TENSOR_LAYOUT_OPTIMAL_QCOM;
  Usage usage = Usage::convolutional;
};

struct Tensor {
  cl_ml_tensor_qcom handle;
  Type type;
  Form form;
  const void *contents = nullptr;  // Of a constant, until it has been uploaded.
  cl_mem memory = nullptr;

  size_t row_major_bytes() const { return element_count(form.dims) * element_size(type); }
};

struct Op {
  cl_ml_op_qcom handle;
  const char *name;
  std::vector<const char *> nodes;
  std::vector<size_t> inputs;  // Tensors.
  size_t output;
  uint64_t flops;
};

// A copy between one of the plan's buffers and a tensor.
struct Port {
  cl_mem buffer;
  cl_ml_tensor_qcom row_major;
  size_t tensor;
};

// Generated code declares values here, and joins them with the functions of ops.h.
class Graph {
 public:
  Graph(const Driver &on, const clmlc_native_request &request, cl_ml_tuningcache_qcom tuning,
        Cleanup &cleanup);

  Value input(size_t position, Type type, const Shape &shape);
  Value constant(const char *key, Type type, const Shape &shape);
  Value result(Type type, const Shape &shape, std::vector<const char *> nodes);
  void output(size_t position, Value value);

  // New constants: a vector, and one with the axes `axis` and `axis + 1` of another exchanged.
  Value constant(Type type, const std::vector<float> &numbers);
  Value transposed(Value constant, size_t axis);

  bool is_constant(Value value) const { return values_.at(value.number).contents; }
  std::vector<float> numbers(Value constant) const;
  Type type(Value value) const { return values_.at(value.number).type; }
  const Shape &shape(Value value) const { return values_.at(value.number).shape; }
  // The shape with ones after it.
  Dims dims(Value value) const;
  // The tensor that an op wrote the value to, or that it was first read as.
  std::optional<size_t> home(Value value) const;

  // These four give the operands of the op that `add_op` then ends.
  cl_ml_tensor_qcom read(Value value, const Form &form);
  cl_ml_tensor_qcom read_as_held(Value value);
  cl_ml_tensor_qcom write(Value value, const Form &form);
  cl_ml_tensor_qcom unused();
  void add_op(const char *name, cl_ml_op_qcom handle, uint64_t flops);

  // An operand of packed weights, which CLML multiplies by `scales`. From version 5.
  cl_ml_tensor_qcom read_quantised(Value weights, const Form &form, cl_ml_tensor_qcom scales);

  const Driver &driver;
  const cl_ml_tuningcache_qcom tuning_cache;
  std::vector<Tensor> tensors;
  std::vector<Op> ops;
  std::vector<Port> inputs, outputs;

 private:
  using Properties = cl_ml_tensor_properties_qcom;

  struct Declared {
    Type type;
    Shape shape;
    cl_mem buffer = nullptr;
    const void *contents = nullptr;
    std::vector<const char *> nodes = {};
    std::vector<size_t> tensors = {};
  };

  struct Quantisation;

  Value declare(Declared value);
  const char *contents(Value constant) const;
  Value own_constant(Type type, const Shape &shape, std::vector<char> bytes);
  cl_ml_tensor_qcom create(cl_ml_tensor_desc_qcom description, Usage usage, Properties *properties);
  cl_ml_tensor_qcom create(Type type, const Form &form, Properties *properties = nullptr);
  size_t add_tensor(Value value, Form form, Properties *properties = nullptr);
  size_t tensor_in(Value value, const Form &form);
  size_t tensor_as_held(Value value);
  Port port(cl_mem buffer, size_t tensor);
  void own(Op op);

  const clmlc_native_request &request_;
  Cleanup &cleanup_;
  std::vector<Declared> values_;
  std::vector<std::vector<char>> own_constants_;
  cl_ml_tensor_qcom unused_ = nullptr;
  Op next_ = {};
};

}  // namespace clmlc

#endif

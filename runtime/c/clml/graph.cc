#include "graph.h"

#include <CL/cl_half.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace clmlc {
namespace {

cl_channel_type channel_type(Type type) {
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 5
  if (type == Type::packed_int4) return CL_ML_QUANTIZED_4_BIT_AS_UINT32_QCOM;
#endif
  return type == Type::f16 ? CL_HALF_FLOAT : CL_FLOAT;
}

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 4
cl_ml_tensor_usage_qcom usage_code(Usage usage) {
  switch (usage) {
    case Usage::unused: return CL_TENSOR_USAGE_UNUSED_QCOM;
    case Usage::parameter: return CL_TENSOR_USAGE_PARAMETER_QCOM;
    case Usage::transformer: return CL_TENSOR_USAGE_TNN_QCOM;
    default: return CL_TENSOR_USAGE_CNN_QCOM;
  }
}
#endif

// Ops that prefer the optimal layout take a row-major tensor too.
bool serves(const Form &held, const Form &wanted) {
  bool layout_suits =
      held.layout == wanted.layout || wanted.layout == CL_TENSOR_LAYOUT_OPTIMAL_QCOM;
  bool usage_suits = held.usage == wanted.usage || held.usage == Usage::parameter;
  return held.dims == wanted.dims && layout_suits && usage_suits;
}

}  // namespace

size_t element_count(const Dims &dims) { return size_t{dims[0]} * dims[1] * dims[2] * dims[3]; }

size_t element_size(Type type) { return type == Type::f16 ? 2 : 4; }

Graph::Graph(const Driver &on, const clmlc_native_request &request, cl_ml_tuningcache_qcom tuning,
             Cleanup &cleanup)
    : driver(on), tuning_cache(tuning), request_(request), cleanup_(cleanup) {}

Value Graph::declare(Declared value) {
  values_.push_back(std::move(value));
  return {values_.size() - 1};
}

Value Graph::input(size_t position, Type type, const Shape &shape) {
  if (position >= request_.input_count) throw Failure("an input is missing");
  return declare({type, shape, request_.inputs[position]});
}

Value Graph::constant(const char *key, Type type, const Shape &shape) {
  Value value = declare({type, shape});
  const clmlc_native_constant *end = request_.constants + request_.constant_count;
  auto found = std::find_if(request_.constants, end,
                            [&](const auto &each) { return !std::strcmp(each.key, key); });
  if (found == end || found->size != element_count(dims(value)) * element_size(type)) {
    throw Failure(std::string("the constant ") + key + " is missing");
  }
  values_.back().contents = found->data;
  return value;
}

Value Graph::own_constant(Type type, const Shape &shape, std::vector<char> bytes) {
  return declare({type, shape, nullptr, own_constants_.emplace_back(std::move(bytes)).data()});
}

const char *Graph::contents(Value constant) const {
  if (!is_constant(constant)) throw Failure("an operand that must be constant is not");
  return static_cast<const char *>(values_[constant.number].contents);
}

Value Graph::constant(Type type, const std::vector<float> &numbers) {
  const size_t size = element_size(type);
  std::vector<char> bytes(numbers.size() * size);
  for (size_t i = 0; i < numbers.size(); i++) {
    const cl_half half = cl_half_from_float(numbers[i], CL_HALF_RTE);
    if (!std::isfinite(type == Type::f16 ? cl_half_to_float(half) : numbers[i])) {
      throw Failure("a parameter is out of its type's range");
    }
    const void *from = type == Type::f16 ? static_cast<const void *>(&half) : &numbers[i];
    std::memcpy(&bytes[i * size], from, size);
  }
  return own_constant(type, {static_cast<cl_uint>(numbers.size())}, std::move(bytes));
}

std::vector<float> Graph::numbers(Value constant) const {
  const size_t size = element_size(type(constant));
  std::vector<float> result(element_count(dims(constant)));
  for (size_t i = 0; i < result.size(); i++) {
    cl_half half;
    void *to = type(constant) == Type::f16 ? static_cast<void *>(&half) : &result[i];
    std::memcpy(to, contents(constant) + i * size, size);
    if (to == &half) result[i] = cl_half_to_float(half);
  }
  return result;
}

// Any axes before `axis` have one element.
Value Graph::transposed(Value constant, size_t axis) {
  Shape swapped = shape(constant);
  const size_t rows = swapped.at(axis), columns = swapped.at(axis + 1);
  std::swap(swapped[axis], swapped[axis + 1]);
  const char *from = contents(constant);
  std::vector<char> to(element_count(dims(constant)) * element_size(type(constant)));
  const size_t cell = to.size() / rows / columns;
  for (size_t row = 0; row < rows; row++) {
    for (size_t column = 0; column < columns; column++) {
      std::memcpy(&to[(column * rows + row) * cell], from + (row * columns + column) * cell, cell);
    }
  }
  return own_constant(type(constant), swapped, std::move(to));
}

Value Graph::result(Type type, const Shape &shape, std::vector<const char *> nodes) {
  return declare({type, shape, nullptr, nullptr, std::move(nodes)});
}

void Graph::output(size_t position, Value value) {
  if (position >= request_.output_count) throw Failure("an output is missing");
  outputs.push_back(port(request_.outputs[position], tensor_as_held(value)));
}

Dims Graph::dims(Value value) const {
  Dims result = {1, 1, 1, 1};
  for (size_t axis = 0; axis < shape(value).size(); axis++) result.at(axis) = shape(value)[axis];
  return result;
}

std::optional<size_t> Graph::home(Value value) const {
  const std::vector<size_t> &held = values_.at(value.number).tensors;
  return held.empty() ? std::nullopt : std::optional(held.front());
}

cl_ml_tensor_qcom Graph::read(Value value, const Form &form) {
  next_.inputs.push_back(tensor_in(value, form));
  return tensors[next_.inputs.back()].handle;
}

cl_ml_tensor_qcom Graph::read_as_held(Value value) {
  next_.inputs.push_back(tensor_as_held(value));
  return tensors[next_.inputs.back()].handle;
}

cl_ml_tensor_qcom Graph::write(Value value, const Form &form) {
  next_.output = add_tensor(value, form);
  next_.nodes = values_[value.number].nodes;
  return tensors[next_.output].handle;
}

cl_ml_tensor_qcom Graph::unused() {
  if (!unused_) {
    cl_ml_tensor_desc_qcom description = {};
    description.num_dimensions = CL_TENSOR_UNUSED_QCOM;
    unused_ = create(description, Usage::unused, nullptr);
  }
  return unused_;
}

void Graph::add_op(const char *name, cl_ml_op_qcom handle, uint64_t flops) {
  own({handle, name, std::move(next_.nodes), std::move(next_.inputs), next_.output, flops});
  next_ = {};
}

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 5
// The driver is given the addresses of all three, and nothing says that it copies them.
struct Graph::Quantisation {
  cl_ml_tensor_qcom scales;
  cl_ml_quantization_desc_qcom description = {
      CL_ML_QUANTIZATION_DESC_QCOM, CL_QUANTIZATION_MODE_4_BIT_AS_UINT32_QCOM, 1, &scales, nullptr};
  Properties properties[3] = {CL_ML_TENSOR_PROPERTY_QUANTIZATION_QCOM,
                              reinterpret_cast<intptr_t>(&description),
                              CL_ML_TENSOR_PROPERTY_LIST_END_QCOM};
};

cl_ml_tensor_qcom Graph::read_quantised(Value weights, const Form &form, cl_ml_tensor_qcom scales) {
  const std::shared_ptr<Quantisation> quantisation(new Quantisation{scales});
  cleanup_.add([quantisation] {});  // So it outlives the tensor.
  next_.inputs.push_back(add_tensor(weights, form, quantisation->properties));
  return tensors.back().handle;
}
#else
cl_ml_tensor_qcom Graph::read_quantised(Value, const Form &, cl_ml_tensor_qcom) {
  throw Failure("int4 weights need version 5 of the SDK");
}
#endif

cl_ml_tensor_qcom Graph::create(cl_ml_tensor_desc_qcom description, [[maybe_unused]] Usage usage,
                                Properties *properties) {
  cl_ml_tensor_qcom handle = nullptr;
  if (driver.version < 4) {
    CLML_CALL_IN(1, 3, driver, clCreateMLTensorQCOM, driver.context, properties, &description,
                 &handle);
  } else {
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 4
    CLML_CALL_IN(4, 5, driver, clCreateMLTensorWithUsageQCOM, driver.context, properties,
                 &description, usage_code(usage), &handle);
#endif
  }
  cleanup_.add([&on = driver, handle] { CLML_STATUS(on, clReleaseMLTensorQCOM, handle); });
  return handle;
}

cl_ml_tensor_qcom Graph::create(Type type, const Form &form, Properties *properties) {
  const auto [n, c, h, w] = form.dims;
  return create({channel_type(type), form.layout, n, c, h, w, 0, CL_TENSOR_DIMENSIONS_4D_QCOM, {0}},
                form.usage, properties);
}

size_t Graph::add_tensor(Value value, Form form, Properties *properties) {
  Declared &declared = values_.at(value.number);
  if (declared.contents) form.usage = Usage::parameter;
  tensors.push_back(
      {create(declared.type, form, properties), declared.type, form, declared.contents});
  declared.tensors.push_back(tensors.size() - 1);
  return tensors.size() - 1;
}

// An input is copied in, and a constant uploaded, once in each form. Other values are reshaped.
size_t Graph::tensor_in(Value value, const Form &form) {
  const Declared &declared = values_.at(value.number);
  for (size_t held : declared.tensors) {
    if (serves(tensors[held].form, form)) return held;
  }
  const size_t added = add_tensor(value, form);
  if (declared.buffer) {
    inputs.push_back(port(declared.buffer, added));
  } else if (!declared.contents) {
    const size_t source = declared.tensors.front();
    cl_ml_op_qcom handle = nullptr;
    CLML_CALL(driver, clCreateMLOpReshapeQCOM, driver.context, nullptr, tensors[source].handle,
              tensors[added].handle, &handle, tuning_cache);
    own({handle, "clml_change_form", declared.nodes, {source}, added, 0});
  }
  return added;
}

size_t Graph::tensor_as_held(Value value) {
  const std::optional<size_t> held = home(value);
  return held ? *held : tensor_in(value, {dims(value)});
}

Port Graph::port(cl_mem buffer, size_t tensor) {
  Form form = tensors[tensor].form;
  form.layout = CL_TENSOR_LAYOUT_NCHW_QCOM;
  return {buffer, create(tensors[tensor].type, form), tensor};
}

void Graph::own(Op op) {
  cleanup_.add([&on = driver, handle = op.handle] { CLML_STATUS(on, clReleaseMLOpQCOM, handle); });
  ops.push_back(std::move(op));
}

}  // namespace clmlc

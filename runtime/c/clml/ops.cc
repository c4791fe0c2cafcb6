// Operands are fetched before each call, so that ops which change their form come first.
// Descriptors are filled in by position, which is all that is public about them.
#include "ops.h"

#include <cmath>
#include <cstring>

// Calls clCreateMLOp<kind>QCOM, whose last arguments are always the op and the tuning cache.
#define CREATE_OP_FROM(first, graph, op, kind, ...)                                        \
  CLML_CALL_IN(first, 5, (graph).driver, clCreateMLOp##kind##QCOM, (graph).driver.context, \
               __VA_ARGS__, &(op), (graph).tuning_cache)
#define CREATE_OP(graph, op, kind, ...) CREATE_OP_FROM(1, graph, op, kind, __VA_ARGS__)

namespace clmlc::ops {
namespace {

constexpr cl_uint kRank = 4;

cl_arithmetic_mode_qcom arithmetic(const Graph &graph, Value result) {
  return graph.type(result) == Type::f16 ? CL_ARITHMETIC_MODE_FP16_QCOM
                                         : CL_ARITHMETIC_MODE_FP32_QCOM;
}

// For ops that round more than once. Their halves are summed in fp32, as in the portable kernels.
cl_arithmetic_mode_qcom summing(const Graph &graph, Value result) {
  return graph.type(result) == Type::f16 ? CL_ARITHMETIC_MODE_FP16_ACC32_QCOM
                                         : CL_ARITHMETIC_MODE_FP32_QCOM;
}

// The compiler keeps these uses off CLML, but older artifacts have them.
void require_known(bool known, const char *use) {
  if (!known) throw Failure(std::string("it is not known how CLML reads ") + use);
}

uint64_t elements(const Graph &graph, Value value) { return element_count(graph.dims(value)); }

cl_ml_tensor_qcom read(Graph &graph, Value value) { return graph.read(value, {graph.dims(value)}); }

cl_ml_tensor_qcom write(Graph &graph, Value value) {
  return graph.write(value, {graph.dims(value)});
}

cl_ml_tensor_qcom read_per_channel(Graph &graph, Value value) {
  return graph.read(value, {{1, static_cast<cl_uint>(elements(graph, value)), 1, 1}});
}

Form row_major(Dims dims, Usage usage = Usage::convolutional) {
  return {dims, CL_TENSOR_LAYOUT_NCHW_QCOM, usage};
}

// The extent of the axis that is `from_end` before the last.
cl_uint trailing(const Graph &graph, Value value, size_t from_end) {
  const Shape &shape = graph.shape(value);
  return shape.at(shape.size() - 1 - from_end);
}

// Before version 3, CLML adds an epsilon whose value is not public. This gives the same batch norm
// with a variance that is large enough to drown it.
BatchNorm without_epsilon(Graph &graph, BatchNorm norm) {
  const Type type = graph.type(norm.scale);
  const float deviation = type == Type::f16 ? 4 : 1024;
  std::vector<float> scales = graph.numbers(norm.scale), variances = graph.numbers(norm.variance);
  for (size_t i = 0; i < scales.size(); i++) {
    scales[i] *= deviation / std::sqrt(variances.at(i) + norm.epsilon);
    variances[i] = deviation * deviation;
  }
  norm.scale = graph.constant(type, scales);
  norm.variance = graph.constant(type, variances);
  return norm;
}

struct NormOperands {
  NormOperands(Graph &graph, Value result, BatchNorm norm)
      : description{CL_BATCHNORM_MODE_SPATIAL_QCOM, summing(graph, result)} {
    if (graph.driver.version >= 3) {
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 3
      list = {CL_ML_BATCH_NORM_OP_EPSILON_QCOM, 0, CL_ML_OP_PROPERTY_LIST_END_QCOM};
      std::memcpy(&list[1], &norm.epsilon, sizeof norm.epsilon);
#endif
    } else {
      norm = without_epsilon(graph, norm);
    }
    mean = read_per_channel(graph, norm.mean);
    variance = read_per_channel(graph, norm.variance);
    scale = read_per_channel(graph, norm.scale);
    bias = read_per_channel(graph, norm.bias);
  }

  cl_ml_op_properties_qcom *properties() { return list.empty() ? nullptr : list.data(); }

  cl_ml_op_batchnorm_desc_qcom description;
  cl_ml_tensor_qcom mean, variance, scale, bias;
  std::vector<cl_ml_op_properties_qcom> list;
};

// CLML has [outputs, inputs, height, width], but [1, channels, height, width] if it is depthwise.
cl_ml_tensor_qcom read_weights(Graph &graph, Value weights, Mode mode) {
  const auto [first, second, height, width] = graph.dims(weights);
  switch (mode) {
    case Mode::depthwise: return graph.read(weights, {{1, first, height, width}});
    case Mode::transposed: return read(graph, graph.transposed(weights, 0));
    default: return graph.read(weights, {{first, second, height, width}});
  }
}

cl_convolution_mode_qcom mode_code(Mode mode) {
  switch (mode) {
    case Mode::depthwise: return CL_CONVOLUTION_MODE_DEPTHWISE_QCOM;
    case Mode::transposed: return CL_CONVOLUTION_MODE_TRANSPOSE_QCOM;
    default: return CL_CONVOLUTION_MODE_CONVOLUTION_QCOM;
  }
}

cl_binary_op_qcom binary_code(Binary kind) {
  switch (kind) {
    case Binary::sub: return CL_TENSOR_OP_SUB_QCOM;
    case Binary::mul: return CL_TENSOR_OP_MUL_QCOM;
    case Binary::div: return CL_TENSOR_OP_DIV_QCOM;
    case Binary::min: return CL_TENSOR_OP_MIN_QCOM;
    case Binary::max: return CL_TENSOR_OP_MAX_QCOM;
    default: return CL_TENSOR_OP_ADD_QCOM;
  }
}

}  // namespace

void convolution(Graph &graph, Value result, Value input, Value weights, std::optional<Value> bias,
                 Mode mode, Window window, Pair dilations, std::optional<BatchNorm> norm,
                 Activation activation) {
  require_known(mode != Mode::transposed || graph.dims(input)[0] == 1,
                "a transposed convolution of a batch");
  require_known(mode != Mode::depthwise || activation == Activation::relu6 ||
                    graph.dims(weights)[2] != 3 || dilations[0] == 1,
                "a dilated depthwise convolution of three rows without ReLU6");
  const auto x = read(graph, input), w = read_weights(graph, weights, mode);
  const auto b = bias ? read_per_channel(graph, *bias) : graph.unused();
  const auto y = write(graph, result);
  cl_ml_op_convolution_desc_qcom conv = {mode_code(mode),
                                         /*groups, even if depthwise=*/1,
                                         kRank,
                                         {window.pads_before[0], window.pads_before[1]},
                                         {window.pads_after[0], window.pads_after[1]},
                                         {window.strides[0], window.strides[1]},
                                         {dilations[0], dilations[1]},
                                         0,
                                         summing(graph, result)};
  cl_ml_op_activation_desc_qcom act = {
      activation == Activation::relu6 ? CL_ACTIVATION_RELU6 : CL_ACTIVATION_RELU,
      CL_PROPAGATE_NAN_QCOM, summing(graph, result)};
  const bool activated = activation != Activation::none;
  cl_ml_op_qcom op = nullptr;
  if (norm) {
    NormOperands bn(graph, result, *norm);
    if (activated) {
      CREATE_OP(graph, op, FusedConvolutionBatchNormActivationForward, bn.properties(), &conv,
                &bn.description, &act, x, w, b, y, nullptr, bn.mean, bn.variance, bn.scale,
                bn.bias);
    } else {
      CREATE_OP(graph, op, FusedConvolutionBatchNormForward, bn.properties(), &conv,
                &bn.description, x, w, b, y, bn.mean, bn.variance, bn.scale, bn.bias);
    }
  } else if (activated) {
    CREATE_OP(graph, op, FusedConvolutionActivationForward, nullptr, &conv, &act, x, w, b, nullptr,
              y);
  } else {
    CREATE_OP(graph, op, ConvolutionForward, nullptr, &conv, x, w, b, y);
  }
  const Dims image = graph.dims(mode == Mode::transposed ? input : result);
  graph.add_op("clml_convolution", op, 2 * elements(graph, weights) * image[2] * image[3]);
}

void batch_norm(Graph &graph, Value result, Value input, BatchNorm norm) {
  const auto x = read(graph, input), y = write(graph, result);
  NormOperands bn(graph, result, norm);
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, BatchNormForward, bn.properties(), &bn.description, x, bn.mean, bn.variance,
            bn.scale, bn.bias, y);
  graph.add_op("clml_batch_norm", op, 2 * elements(graph, result));
}

void relu(Graph &graph, Value result, Value input) {
  const auto x = read(graph, input), none = graph.unused(), y = write(graph, result);
  cl_ml_op_activation_desc_qcom description = {CL_ACTIVATION_RELU, CL_PROPAGATE_NAN_QCOM,
                                               arithmetic(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, ActivationForward, nullptr, &description, x, none, y);
  graph.add_op("clml_relu", op, elements(graph, result));
}

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 2
void clip(Graph &graph, Value result, Value input, float min, float max) {
  const auto x = read(graph, input), y = write(graph, result);
  cl_ml_op_clip_desc_qcom description = {
      CL_CLIP_BY_VALUE_QCOM, {{max}, CL_FLOAT}, {{min}, CL_FLOAT}, arithmetic(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP_FROM(2, graph, op, Clip, nullptr, &description, x, y);
  graph.add_op("clml_clip", op, 2 * elements(graph, result));
}
#else
void clip(Graph &, Value, Value, float, float) { throw Failure("clip needs version 2 of the SDK"); }
#endif

void pooling(Graph &graph, Value result, Value input, Pooling kind, Pair size, Window window) {
  for (Pair pair : {size, window.strides, window.pads_before, window.pads_after}) {
    require_known(pair[0] == pair[1], "pooling that treats height and width differently");
  }
  const auto mode = kind == Pooling::max ? arithmetic(graph, result) : summing(graph, result);
  const auto x = read(graph, input), none = graph.unused(), y = write(graph, result);
  cl_ml_op_pooling_desc_qcom description = {kind == Pooling::max
                                                ? CL_POOLING_MODE_MAX_QCOM
                                                : CL_POOLING_MODE_AVERAGE_EXCLUDE_PADDING_QCOM,
                                            kRank,
                                            {window.pads_before[0], window.pads_before[1]},
                                            {window.pads_after[0], window.pads_after[1]},
                                            {window.strides[0], window.strides[1]},
                                            {size[0], size[1]},
                                            CL_PROPAGATE_NAN_QCOM,
                                            mode};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, PoolingForward, nullptr, &description, x, none, y);
  graph.add_op("clml_pooling", op, elements(graph, result) * size[0] * size[1]);
}

void binary(Graph &graph, Value result, Value lhs, Value rhs, Binary kind) {
  const auto a = read(graph, lhs), b = read(graph, rhs), y = write(graph, result);
  cl_ml_op_binary_desc_qcom description = {binary_code(kind),
                                           /*alpha=*/{{1.0f}, CL_FLOAT},
                                           /*beta=*/{{1.0f}, CL_FLOAT},
                                           /*gamma=*/{{0.0f}, CL_FLOAT}, arithmetic(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, Binary, nullptr, &description, a, b, y);
  graph.add_op("clml_binary", op, elements(graph, result));
}

void fully_connected(Graph &graph, Value result, Value input, Value weights, Value bias) {
  const cl_uint n = trailing(graph, weights, 1), k = trailing(graph, weights, 0);
  const auto x = read(graph, input), w = graph.read(weights, {{1, 1, n, k}});
  const auto b = read_per_channel(graph, bias), y = write(graph, result);
  cl_ml_op_fully_connected_desc_qcom description = {1, CL_FC_WEIGHT_TRANSFORM_TRANSPOSE_QCOM,
                                                    summing(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, FullyConnected, nullptr, &description, x, w, b, y);
  graph.add_op("clml_fully_connected", op, uint64_t{2} * n * k);
}

void fully_connected_int4(Graph &graph, Value result, Value input, Value weights, Value scales) {
  const cl_uint rows = trailing(graph, input, 1), k = trailing(graph, input, 0);
  const cl_uint n = trailing(graph, weights, 0);
  const auto x = graph.read(input, row_major({1, 1, rows, k}, Usage::transformer));
  const auto s = graph.read(scales, row_major({1, 1, trailing(graph, scales, 1), n}));
  const auto w =
      graph.read_quantised(weights, row_major({1, 1, trailing(graph, weights, 1), n}), s);
  const auto none = graph.unused();
  const auto y = graph.write(result, row_major({1, 1, rows, n}, Usage::transformer));
  cl_ml_op_fully_connected_desc_qcom description = {1, CL_FC_WEIGHT_TRANSFORM_NONE_QCOM,
                                                    summing(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP_FROM(5, graph, op, FullyConnected, nullptr, &description, x, w, none, y);
  graph.add_op("clml_fully_connected_int4", op, uint64_t{2} * rows * n * k);
}

// TVM's use settles the sizes only for a right operand that is transposed.
void gemm(Graph &graph, Value result, Value lhs, Value rhs) {
  require_known(graph.is_constant(rhs), "a matrix product whose right operand is not constant");
  const cl_uint m = trailing(graph, lhs, 1), k = trailing(graph, lhs, 0);
  const cl_uint n = trailing(graph, rhs, 0);
  const auto a = graph.read(lhs, row_major({m, k, 1, 1}));
  const auto b = graph.read(graph.transposed(rhs, graph.shape(rhs).size() - 2),
                            row_major({1, 1, n, k}));
  const auto y = graph.write(result, row_major({m, n, 1, 1}));
  cl_ml_op_gemm_desc_qcom description = {m,
                                         n,
                                         k,
                                         CL_GEMM_TRANSFORM_NONE_QCOM,
                                         CL_GEMM_TRANSFORM_TRANSPOSE_QCOM,
                                         /*alpha=*/{{1.0f}, CL_FLOAT},
                                         /*beta=*/{{0.0f}, CL_FLOAT},
                                         summing(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, Gemm, nullptr, &description, a, b, y);
  graph.add_op("clml_gemm", op, uint64_t{2} * m * n * k);
}

// An image is row-major, and a single row has the optimal layout.
void softmax(Graph &graph, Value result, Value input, size_t axis) {
  require_known(axis == 1, "softmax along any axis but the channels");
  const Dims dims = graph.dims(input);
  const Form form = dims[2] == 1 && dims[3] == 1 ? Form{dims} : row_major(dims);
  const auto x = graph.read(input, form), y = graph.write(result, form);
  cl_ml_op_softmax_desc_qcom description = {
      CL_SOFTMAX_ALGORITHM_ACCURATE_QCOM, CL_SOFTMAX_MODE_SPATIAL_QCOM, summing(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, Softmax, nullptr, &description, x, y);
  graph.add_op("clml_softmax", op, 4 * elements(graph, result));
}

void reshape(Graph &graph, Value result, Value input) {
  const auto x = graph.read_as_held(input), y = write(graph, result);
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, Reshape, nullptr, x, y);
  graph.add_op("clml_reshape", op, 0);
}

void concat(Graph &graph, Value result, const std::vector<Value> &inputs, cl_uint axis) {
  std::vector<cl_ml_tensor_qcom> parts;
  for (Value input : inputs) parts.push_back(read(graph, input));
  const auto y = write(graph, result);
  cl_ml_op_concat_desc_qcom description = {axis, static_cast<cl_uint>(parts.size()),
                                           arithmetic(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, Concat, nullptr, &description, parts.data(), y);
  graph.add_op("clml_concat", op, 0);
}

void pad(Graph &graph, Value result, Value input, Padding mode, Pair before, Pair after) {
  require_known(before == after && before[0] == before[1],
                "padding that differs between the sides");
  const auto x = read(graph, input), y = write(graph, result);
  cl_ml_op_pad_desc_qcom description = {
      mode == Padding::reflect ? CL_PAD_MODE_REFLECT_QCOM : CL_PAD_MODE_CONSTANT_QCOM,
      {},
      {before[0], after[0], before[1], after[1], 0, 0, 0, 0},
      arithmetic(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, Pad, nullptr, &description, x, y);
  graph.add_op("clml_pad", op, 0);
}

void depth_to_space(Graph &graph, Value result, Value input, cl_uint block) {
  const auto x = read(graph, input), y = write(graph, result);
  cl_ml_op_depthtospace_desc_qcom description = {block, arithmetic(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, DepthToSpace, nullptr, &description, x, y);
  graph.add_op("clml_depth_to_space", op, 0);
}

void resize_bilinear(Graph &graph, Value result, Value input, bool align_corners, bool half_pixel) {
  require_known(!half_pixel, "resizing with half-pixel centres");
  const auto x = read(graph, input), y = write(graph, result);
  cl_ml_op_resize_bilinear_desc_qcom description = {align_corners, false, summing(graph, result)};
  cl_ml_op_qcom op = nullptr;
  CREATE_OP(graph, op, ResizeBilinear, nullptr, &description, x, y);
  graph.add_op("clml_resize_bilinear", op, 8 * elements(graph, result));
}

}  // namespace clmlc::ops

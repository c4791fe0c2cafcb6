// One function for each op of a region's JSON graph. Pairs are height, then width.
#ifndef CLMLC_CLML_OPS_H
#define CLMLC_CLML_OPS_H

#include "graph.h"

namespace clmlc::ops {

using Pair = std::array<cl_uint, 2>;

enum class Mode { convolution, depthwise, transposed };
enum class Activation { none, relu, relu6 };
enum class Pooling { max, average };
enum class Binary { add, sub, mul, div, min, max };
enum class Padding { constant, reflect };

struct Window {
  Pair strides, pads_before, pads_after;
};

struct BatchNorm {
  Value scale, bias, mean, variance;
  float epsilon;
};

void convolution(Graph &graph, Value result, Value input, Value weights, std::optional<Value> bias,
                 Mode mode, Window window, Pair dilations, std::optional<BatchNorm> norm,
                 Activation activation);
void batch_norm(Graph &graph, Value result, Value input, BatchNorm norm);
void relu(Graph &graph, Value result, Value input);
void clip(Graph &graph, Value result, Value input, float min, float max);
void pooling(Graph &graph, Value result, Value input, Pooling kind, Pair size, Window window);
void binary(Graph &graph, Value result, Value lhs, Value rhs, Binary kind);
void fully_connected(Graph &graph, Value result, Value input, Value weights, Value bias);
void fully_connected_int4(Graph &graph, Value result, Value input, Value weights, Value scales);
void gemm(Graph &graph, Value result, Value lhs, Value rhs);
void softmax(Graph &graph, Value result, Value input, size_t axis);
void reshape(Graph &graph, Value result, Value input);
void concat(Graph &graph, Value result, const std::vector<Value> &inputs, cl_uint axis);
void pad(Graph &graph, Value result, Value input, Padding mode, Pair before, Pair after);
void depth_to_space(Graph &graph, Value result, Value input, cl_uint block);
void resize_bilinear(Graph &graph, Value result, Value input, bool align_corners, bool half_pixel);

}  // namespace clmlc::ops

#endif

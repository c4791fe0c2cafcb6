// Convolutions, and the batch norm and activations that fuse with them.
#include <cstring>

#include "ops.h"

namespace clml_double {
namespace {

void activate(const Activation &activation, Array &array) {
  const float high = activation.function == CL_ACTIVATION_RELU6 ? 6 : INFINITY;
  for (float &value : array.values) value = clamp(value, 0, high);
}

float epsilon_in(Properties properties) {
  float epsilon = 1e-3f;  // The real default is not public, so nothing may depend on it.
  if (!properties) return epsilon;
  require(state().version >= 3, "an epsilon needs version 3");
  require(properties[0] == CL_ML_BATCH_NORM_OP_EPSILON_QCOM &&
              properties[2] == CL_ML_OP_PROPERTY_LIST_END_QCOM,
          "the properties are not an epsilon");
  std::memcpy(&epsilon, &properties[1], sizeof epsilon);
  return epsilon;
}

// `statistics` are the mean, the variance, the scale and the bias.
void normalise(const Array *statistics, float epsilon, Array &array) {
  fill(array, [&](size_t n, size_t c, size_t h, size_t w) {
    const float centred = array.at(n, c, h, w) - statistics[0].values[c];
    return centred / std::sqrt(statistics[1].values[c] + epsilon) * statistics[2].values[c] +
           statistics[3].values[c];
  });
}

// Weights are [outputs, inputs, height, width], or [1, channels, height, width] if depthwise.
void require_convolution_shapes(const Convolution &conv, Tensor x, Tensor w, Tensor y) {
  const bool depthwise = conv.mode == CL_CONVOLUTION_MODE_DEPTHWISE_QCOM;
  const bool transposed = conv.mode == CL_CONVOLUTION_MODE_TRANSPOSE_QCOM;
  require(conv.groups == 1 && conv.rank == 4, "groups must be 1, and the rank 4");
  require(w->dims[0] == (depthwise ? 1 : y->dims[1]) && w->dims[1] == x->dims[1] &&
              (!depthwise || x->dims[1] == y->dims[1]) && x->dims[0] == 1 && y->dims[0] == 1,
          "the channels do not match");
  const Dims &large = transposed ? y->dims : x->dims, &small = transposed ? x->dims : y->dims;
  for (size_t axis = 0; axis < 2; axis++) {
    const size_t padded = large[2 + axis] + conv.before[axis] + conv.after[axis];
    const size_t reach = (w->dims[2 + axis] - 1) * conv.dilations[axis] + 1;
    require((padded - reach) / conv.strides[axis] + 1 == small[2 + axis], "the sizes do not match");
  }
}

// A tap joins each pixel of the small image to one of the large. Transposing swaps their roles.
void add_tap(const Convolution &conv, float weight, size_t row, size_t column, const float *x,
             const Dims &x_dims, float *y, const Dims &y_dims) {
  const bool transposed = conv.mode == CL_CONVOLUTION_MODE_TRANSPOSE_QCOM;
  const Dims &large = transposed ? y_dims : x_dims, &small = transposed ? x_dims : y_dims;
  const size_t rows = small[2], columns = small[3], large_rows = large[2], large_columns = large[3];
  for (size_t h = 0; h < rows; h++) {
    // Padding wraps round to a huge number.
    const size_t large_h = h * conv.strides[0] + row * conv.dilations[0] - conv.before[0];
    for (size_t w = 0; large_h < large_rows && w < columns; w++) {
      const size_t large_w = w * conv.strides[1] + column * conv.dilations[1] - conv.before[1];
      if (large_w >= large_columns) continue;
      const size_t in_small = h * columns + w, in_large = large_h * large_columns + large_w;
      y[transposed ? in_large : in_small] += weight * x[transposed ? in_small : in_large];
    }
  }
}

void convolve(const Convolution &conv, const Array &x, const Array &w, const Array &bias,
              Array &y) {
  fill(y,
       [&](size_t, size_t c, size_t, size_t) { return bias.values.empty() ? 0 : bias.values[c]; });
  const auto [outputs, inputs, rows, columns] = w.dims;
  for (size_t tap = 0; tap < w.values.size(); tap++) {
    const size_t input = tap / (rows * columns) % inputs;
    const size_t output =
        conv.mode == CL_CONVOLUTION_MODE_DEPTHWISE_QCOM ? input : tap / (inputs * rows * columns);
    add_tap(conv, w.values[tap], tap / columns % rows, tap % columns,
            &x.values[x.index(0, input, 0, 0)], x.dims, &y.values[y.index(0, output, 0, 0)],
            y.dims);
  }
}

// `inputs` are the image, the weights, the bias, and any statistics.
cl_int any_convolution(const char *kind, Properties properties, const Convolution *conv,
                       const Activation *activation, std::vector<Tensor> inputs, Tensor y,
                       cl_ml_op_qcom *out, Tuning tuning) {
  return create_op(kind, inputs, y, out, tuning, [&] {
    require_arithmetic(conv->arithmetic, y);
    require_convolution_shapes(*conv, inputs[0], inputs[1], y);
    for (size_t i = element_count(inputs[2]->dims) ? 2 : 3; i < inputs.size(); i++) {
      require_per_channel(inputs[i], y);
    }
    return [conv = *conv, epsilon = epsilon_in(properties),
            last = activation ? *activation : Activation{}](Inputs in, Array &result) {
      convolve(conv, in[0], in[1], in[2], result);
      if (in.size() > 3) normalise(&in[3], epsilon, result);
      if (last.function) activate(last, result);
    };
  });
}

cl_int convolution(cl_context, Properties properties, const Convolution *conv, Tensor x, Tensor w,
                   Tensor b, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return any_convolution("ConvolutionForward", properties, conv, nullptr, {x, w, b}, y, out,
                         tuning);
}

cl_int convolution_activation(cl_context, Properties properties, const Convolution *conv,
                              const Activation *activation, Tensor x, Tensor w, Tensor b, Tensor,
                              Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return any_convolution("FusedConvolutionActivationForward", properties, conv, activation,
                         {x, w, b}, y, out, tuning);
}

cl_int convolution_norm(cl_context, Properties properties, const Convolution *conv,
                        const BatchNorm *, Tensor x, Tensor w, Tensor b, Tensor y, Tensor mean,
                        Tensor variance, Tensor scale, Tensor bias, cl_ml_op_qcom *out,
                        Tuning tuning) {
  return any_convolution("FusedConvolutionBatchNormForward", properties, conv, nullptr,
                         {x, w, b, mean, variance, scale, bias}, y, out, tuning);
}

cl_int convolution_norm_activation(cl_context, Properties properties, const Convolution *conv,
                                   const BatchNorm *, const Activation *activation, Tensor x,
                                   Tensor w, Tensor b, Tensor y, Tensor, Tensor mean,
                                   Tensor variance, Tensor scale, Tensor bias, cl_ml_op_qcom *out,
                                   Tuning tuning) {
  return any_convolution("FusedConvolutionBatchNormActivationForward", properties, conv, activation,
                         {x, w, b, mean, variance, scale, bias}, y, out, tuning);
}

cl_int batch_norm(cl_context, Properties properties, const BatchNorm *norm, Tensor x, Tensor mean,
                  Tensor variance, Tensor scale, Tensor bias, Tensor y, cl_ml_op_qcom *out,
                  Tuning tuning) {
  return create_op("BatchNormForward", {x, mean, variance, scale, bias}, y, out, tuning, [&] {
    require_arithmetic(norm->arithmetic, y);
    require_dims(y, x->dims);
    for (Tensor each : {mean, variance, scale, bias}) require_per_channel(each, y);
    return [epsilon = epsilon_in(properties)](Inputs in, Array &result) {
      result = in[0];
      normalise(&in[1], epsilon, result);
    };
  });
}

cl_int activation(cl_context, Properties, const Activation *description, Tensor x, Tensor unused,
                  Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("ActivationForward", {x, unused}, y, out, tuning, [&] {
    require_arithmetic(description->arithmetic, y, false);
    require_dims(unused, {});
    require_dims(y, x->dims);
    return
        [function = *description](Inputs in, Array &result) { activate(function, result = in[0]); };
  });
}

}  // namespace

void add_convolution_functions(CLMLInterfaceV5QCOM &table) {
  table.clCreateMLOpConvolutionForwardQCOM = convolution;
  table.clCreateMLOpFusedConvolutionActivationForwardQCOM = convolution_activation;
  table.clCreateMLOpFusedConvolutionBatchNormForwardQCOM = convolution_norm;
  table.clCreateMLOpFusedConvolutionBatchNormActivationForwardQCOM = convolution_norm_activation;
  table.clCreateMLOpBatchNormForwardQCOM = batch_norm;
  table.clCreateMLOpActivationForwardQCOM = activation;
}

}  // namespace clml_double

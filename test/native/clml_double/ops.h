// What the ops have in common.
#ifndef CLML_DOUBLE_OPS_H
#define CLML_DOUBLE_OPS_H

#include <algorithm>
#include <cmath>

#include "double.h"

namespace clml_double {

using Properties = const cl_ml_op_properties_qcom *;
using Inputs = const std::vector<Array> &;

// `define` checks the shapes, and gives the arithmetic.
inline cl_int create_op(const char *kind, std::vector<Tensor> inputs, Tensor output,
                        cl_ml_op_qcom *out, Tuning tuning, const std::function<Compute()> &define) {
  return guarded(std::string("clCreateMLOp") + kind, [&] {
    require_live(tuning, "tuning cache");
    require_live(output, "tensor");
    require(!output->is_parameter, "a parameter cannot be written");
    for (Tensor input : inputs) {
      require_live(input, "tensor");
      if (input->quantisation) require_quantisation_kept(input);
      const bool any_type = input->scales || !element_count(input->dims);
      require(any_type || input->type == output->type, "the tensors' types differ");
    }
    *out = new DoubleOp{inputs, output, define(), tuning};
    remember(*out, "op");
    tuning->has_ops = true;
    output->users++;
    for (Tensor input : inputs) input->users++;
  });
}

inline void require_dims(Tensor tensor, const Dims &dims) {
  require(tensor->dims == dims, "a tensor has the wrong dimensions");
}

inline void require_per_channel(Tensor tensor, Tensor image) {
  require_dims(tensor, {1, image->dims[1], 1, 1});
}

// The double sums in fp32, which an op on halves has to ask for.
inline void require_arithmetic(cl_arithmetic_mode_qcom mode, Tensor output, bool sums = true) {
  const auto on_halves = sums ? CL_ARITHMETIC_MODE_FP16_ACC32_QCOM : CL_ARITHMETIC_MODE_FP16_QCOM;
  require(mode == (output->type == CL_FLOAT ? CL_ARITHMETIC_MODE_FP32_QCOM : on_halves),
          "the arithmetic does not suit the op");
}

template <typename Function>
void fill(Array &out, Function value_at) {
  float *next = out.values.data();
  for (size_t n = 0; n < out.dims[0]; n++) {
    for (size_t c = 0; c < out.dims[1]; c++) {
      for (size_t h = 0; h < out.dims[2]; h++) {
        for (size_t w = 0; w < out.dims[3]; w++) *next++ = value_at(n, c, h, w);
      }
    }
  }
}

// Keeps NaN.
inline float clamp(float value, float low, float high) {
  return value < low ? low : value > high ? high : value;
}

}  // namespace clml_double

#endif

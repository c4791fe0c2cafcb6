// The other ops: the shapes that each requires, and its arithmetic. A use whose meaning TVM's
// source leaves open breaks a rule.
#include "ops.h"

namespace clml_double {
namespace {

cl_int clip(cl_context, Properties, const cl_ml_op_clip_desc_qcom *description, Tensor x, Tensor y,
            cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("Clip", {x}, y, out, tuning, [&] {
    require_arithmetic(description->arithmetic, y, false);
    require_dims(y, x->dims);
    return [bounds = *description](Inputs in, Array &result) {
      result = in[0];
      for (float &v : result.values) v = clamp(v, bounds.min.value.single, bounds.max.value.single);
    };
  });
}

cl_int pooling(cl_context, Properties, const cl_ml_op_pooling_desc_qcom *description, Tensor x,
               Tensor unused, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("PoolingForward", {x, unused}, y, out, tuning, [&, pool = *description] {
    const auto size = [&](size_t axis) {
      const size_t padded = x->dims[2 + axis] + pool.before[axis] + pool.after[axis];
      return (padded - pool.window[axis]) / pool.strides[axis] + 1;
    };
    require_arithmetic(pool.arithmetic, y, pool.mode != CL_POOLING_MODE_MAX_QCOM);
    for (const cl_uint *pair : {pool.window, pool.strides, pool.before, pool.after}) {
      require(pair[0] == pair[1], "the order of height and width is not known");
    }
    require_dims(unused, {});
    require_dims(y, {x->dims[0], x->dims[1], size(0), size(1)});
    return [pool](Inputs in, Array &result) {
      fill(result, [&](size_t n, size_t c, size_t h, size_t w) {
        float sum = 0, count = 0, largest = -INFINITY;
        for (size_t tap = 0; tap < pool.window[0] * pool.window[1]; tap++) {
          const size_t row = h * pool.strides[0] + tap / pool.window[1] - pool.before[0];
          const size_t column = w * pool.strides[1] + tap % pool.window[1] - pool.before[1];
          if (row >= in[0].dims[2] || column >= in[0].dims[3]) continue;
          const float value = in[0].at(n, c, row, column);
          if (value > largest || std::isnan(value)) largest = value;
          sum += value;
          count++;
        }
        return pool.mode == CL_POOLING_MODE_MAX_QCOM ? largest : sum / count;
      });
    };
  });
}

float combine(cl_binary_op_qcom kind, float a, float b) {
  switch (kind) {
    case CL_TENSOR_OP_ADD_QCOM: return a + b;
    case CL_TENSOR_OP_SUB_QCOM: return a - b;
    case CL_TENSOR_OP_MUL_QCOM: return a * b;
    case CL_TENSOR_OP_DIV_QCOM: return a / b;
    case CL_TENSOR_OP_MIN_QCOM: return std::min(a, b);
    default: return std::max(a, b);
  }
}

cl_int binary(cl_context, Properties, const cl_ml_op_binary_desc_qcom *description, Tensor a,
              Tensor b, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("Binary", {a, b}, y, out, tuning, [&] {
    require_arithmetic(description->arithmetic, y, false);
    require_dims(a, y->dims);
    require_dims(b, y->dims);
    require(description->gamma.value.single == 0, "the output is not an input");
    return [op = *description](Inputs in, Array &result) {
      for (size_t i = 0; i < result.values.size(); i++) {
        result.values[i] = combine(op.kind, op.alpha.value.single * in[0].values[i],
                                   op.beta.value.single * in[1].values[i]);
      }
    };
  });
}

// The right operand is [1, 1, k, n], or [1, 1, n, k] if it is transposed.
void multiply(const Array &left, const Array &right, bool transposed, Array &result) {
  const size_t k = right.dims[transposed ? 3 : 2], n = right.dims[transposed ? 2 : 3];
  require(left.values.size() / k * n == result.values.size() && left.values.size() % k == 0,
          "the matrices do not match");
  for (size_t i = 0; i < result.values.size(); i++) {
    for (size_t step = 0; step < k; step++) {
      const float weight = transposed ? right.at(0, 0, i % n, step) : right.at(0, 0, step, i % n);
      result.values[i] += left.values[i / n * k + step] * weight;
    }
  }
}

cl_int fully_connected(cl_context, Properties,
                       const cl_ml_op_fully_connected_desc_qcom *description, Tensor x, Tensor w,
                       Tensor b, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("FullyConnected", {x, w, b}, y, out, tuning, [&] {
    require_arithmetic(description->arithmetic, y);
    require(x->dims[0] == 1 && w->dims[0] == 1 && w->dims[1] == 1, "the batch must be 1");
    if (element_count(b->dims)) require_per_channel(b, y);
    const bool transposed = description->transform == CL_FC_WEIGHT_TRANSFORM_TRANSPOSE_QCOM;
    return [transposed](Inputs in, Array &result) {
      if (!in[2].values.empty()) result.values = in[2].values;
      multiply(in[0], in[1], transposed, result);
    };
  });
}

void require_row_major(std::initializer_list<Tensor> tensors) {
  for (Tensor each : tensors) require(each->layout == CL_TENSOR_LAYOUT_NCHW_QCOM, "it needs NCHW");
}

cl_int gemm(cl_context, Properties, const cl_ml_op_gemm_desc_qcom *description, Tensor a, Tensor b,
            Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("Gemm", {a, b}, y, out, tuning, [&] {
    require_arithmetic(description->arithmetic, y);
    require(description->a_transform == CL_GEMM_TRANSFORM_NONE_QCOM &&
                description->b_transform == CL_GEMM_TRANSFORM_TRANSPOSE_QCOM,
            "only a transposed right operand is known");
    require_row_major({a, b, y});
    require_dims(a, {description->m, description->k, 1, 1});
    require_dims(b, {1, 1, description->n, description->k});
    require_dims(y, {description->m, description->n, 1, 1});
    require(description->alpha.value.single == 1 && description->beta.value.single == 0,
            "the product is not scaled");
    return [](Inputs in, Array &result) { multiply(in[0], in[1], true, result); };
  });
}

cl_int softmax(cl_context, Properties, const cl_ml_op_softmax_desc_qcom *description, Tensor x,
               Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("Softmax", {x}, y, out, tuning, [&] {
    require_arithmetic(description->arithmetic, y);
    require(x->dims[0] == 1, "the batch must be 1");
    if (x->dims[2] * x->dims[3] > 1) {
      require_row_major({x, y});
    } else {
      require(y->layout == CL_TENSOR_LAYOUT_OPTIMAL_QCOM, "a row needs the optimal layout");
    }
    require_dims(y, x->dims);
    return [](Inputs in, Array &result) {
      fill(result, [&](size_t n, size_t c, size_t h, size_t w) {
        double sum = 0;
        for (size_t other = 0; other < result.dims[1]; other++) {
          sum += std::exp(double{in[0].at(n, other, h, w)} - in[0].at(n, c, h, w));
        }
        return 1 / sum;
      });
    };
  });
}

cl_int reshape(cl_context, Properties, Tensor x, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("Reshape", {x}, y, out, tuning, [&] {
    require(element_count(x->dims) == element_count(y->dims), "the sizes differ");
    return [](Inputs in, Array &result) { result.values = in[0].values; };
  });
}

cl_int concat(cl_context, Properties, const cl_ml_op_concat_desc_qcom *description,
              const Tensor *parts, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  const std::vector<Tensor> inputs(parts, parts + description->count);
  return create_op("Concat", inputs, y, out, tuning, [&] {
    size_t channels = 0;
    for (Tensor part : inputs) {
      require_dims(part, {y->dims[0], part->dims[1], y->dims[2], y->dims[3]});
      channels += part->dims[1];
    }
    require(description->axis == 1 && channels == y->dims[1], "it joins channels");
    return [](Inputs in, Array &result) {
      fill(result, [&](size_t n, size_t c, size_t h, size_t w) {
        const Array *part = in.data();
        for (; c >= part->dims[1]; part++) c -= part->dims[1];
        return part->at(n, c, h, w);
      });
    };
  });
}

cl_int pad(cl_context, Properties, const cl_ml_op_pad_desc_qcom *description, Tensor x, Tensor y,
           cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("Pad", {x}, y, out, tuning, [&, form = *description] {
    require(std::count(form.pads, form.pads + 4, form.pads[0]) == 4,
            "the order of the sides is not known");
    require_dims(y, {x->dims[0], x->dims[1], x->dims[2] + form.pads[0] + form.pads[1],
                     x->dims[3] + form.pads[2] + form.pads[3]});
    return [form](Inputs in, Array &result) {
      const auto source = [&](long position, long extent) -> size_t {
        if (form.mode == CL_PAD_MODE_CONSTANT_QCOM) return position;
        return extent - 1 - std::abs(extent - 1 - std::abs(position));
      };
      fill(result, [&](size_t n, size_t c, size_t h, size_t w) {
        const size_t row = source(h - form.pads[0], in[0].dims[2]);
        const size_t column = source(w - form.pads[2], in[0].dims[3]);
        return row < in[0].dims[2] && column < in[0].dims[3] ? in[0].at(n, c, row, column) : 0;
      });
    };
  });
}

cl_int depth_to_space(cl_context, Properties, const cl_ml_op_depthtospace_desc_qcom *description,
                      Tensor x, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("DepthToSpace", {x}, y, out, tuning, [&, block = description->block] {
    require_dims(y,
                 {x->dims[0], x->dims[1] / block / block, x->dims[2] * block, x->dims[3] * block});
    return [block](Inputs in, Array &result) {
      fill(result, [&](size_t n, size_t c, size_t h, size_t w) {
        return in[0].at(n, (h % block * block + w % block) * result.dims[1] + c, h / block,
                        w / block);
      });
    };
  });
}

struct Between {
  size_t low, high;
  float fraction;
};

Between sample(const cl_ml_op_resize_bilinear_desc_qcom &form, float position, float from,
               float to) {
  const float step = form.align_corners ? (from - 1) / std::max(to - 1, 1.0f) : from / to;
  const float at = clamp(position * step, 0, from - 1);
  return {static_cast<size_t>(at), static_cast<size_t>(std::ceil(at)), at - std::floor(at)};
}

cl_int resize(cl_context, Properties, const cl_ml_op_resize_bilinear_desc_qcom *description,
              Tensor x, Tensor y, cl_ml_op_qcom *out, Tuning tuning) {
  return create_op("ResizeBilinear", {x}, y, out, tuning, [&] {
    require_arithmetic(description->arithmetic, y);
    require(!description->always_false, "the second field's meaning is not known");
    require_dims(y, {x->dims[0], x->dims[1], y->dims[2], y->dims[3]});
    return [form = *description](Inputs in, Array &result) {
      fill(result, [&](size_t n, size_t c, size_t h, size_t w) {
        const Between row = sample(form, h, in[0].dims[2], result.dims[2]);
        const Between column = sample(form, w, in[0].dims[3], result.dims[3]);
        const auto along = [&](size_t at) {
          return in[0].at(n, c, at, column.low) * (1 - column.fraction) +
                 in[0].at(n, c, at, column.high) * column.fraction;
        };
        return along(row.low) * (1 - row.fraction) + along(row.high) * row.fraction;
      });
    };
  });
}

}  // namespace

void add_op_functions(CLMLInterfaceV5QCOM &table) {
  table.clCreateMLOpClipQCOM = clip;
  table.clCreateMLOpPoolingForwardQCOM = pooling;
  table.clCreateMLOpBinaryQCOM = binary;
  table.clCreateMLOpFullyConnectedQCOM = fully_connected;
  table.clCreateMLOpGemmQCOM = gemm;
  table.clCreateMLOpSoftmaxQCOM = softmax;
  table.clCreateMLOpReshapeQCOM = reshape;
  table.clCreateMLOpConcatQCOM = concat;
  table.clCreateMLOpPadQCOM = pad;
  table.clCreateMLOpDepthToSpaceQCOM = depth_to_space;
  table.clCreateMLOpResizeBilinearQCOM = resize;
}

}  // namespace clml_double

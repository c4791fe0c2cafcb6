// A TEST DOUBLE of Qualcomm's OpenCL ML interface. It is not CLML, and is never shipped.
//
// It was written only from how Apache TVM calls the interface. Names, and the order of arguments
// and of initialisers, follow that use. Every value, most field names and the layout of the tables
// are invented, so nothing that is built with this header can work with a real driver.
#ifndef CLML_DOUBLE_INTERFACE_H
#define CLML_DOUBLE_INTERFACE_H

#include <CL/cl.h>

#include <cstdint>

// The tests set this, to pose as an older SDK. What it lacks is then not declared.
#ifndef CL_QCOM_ML_OPS_H_MAJOR_VERSION
#define CL_QCOM_ML_OPS_H_MAJOR_VERSION 5
#endif

using cl_ml_tensor_qcom = struct DoubleTensor *;
using cl_ml_op_qcom = struct DoubleOp *;
using cl_ml_tuningcache_qcom = struct DoubleTuningCache *;
using cl_ml_tensor_mem_desc_set_qcom = struct DoubleMemorySet *;
using cl_recording_qcom = struct DoubleRecording *;
using cl_ml_tensor_properties_qcom = intptr_t;
using cl_ml_op_properties_qcom = intptr_t;

constexpr cl_command_queue_properties CL_QUEUE_RECORDABLE_QCOM = 1 << 20;
constexpr cl_device_info CL_DEVICE_ONCHIP_GLOBAL_MEM_SIZE_QCOM = 0xD0B1;
constexpr cl_mem_properties CL_MEM_ONCHIP_GLOBAL_QCOM = 0xD0B2;
constexpr cl_mem_properties CL_MEM_ONCHIP_GLOBAL_OFFSET_QCOM = 0xD0B3;

enum cl_ml_tensor_layout_qcom { CL_TENSOR_LAYOUT_OPTIMAL_QCOM = 1, CL_TENSOR_LAYOUT_NCHW_QCOM };
enum DoubleRank { CL_TENSOR_UNUSED_QCOM = 1, CL_TENSOR_DIMENSIONS_4D_QCOM };
enum cl_arithmetic_mode_qcom {
  CL_ARITHMETIC_MODE_FP32_QCOM = 1,
  CL_ARITHMETIC_MODE_FP16_QCOM,
  CL_ARITHMETIC_MODE_FP16_ACC32_QCOM
};
enum DoubleNans { CL_PROPAGATE_NAN_QCOM = 1 };
enum cl_convolution_mode_qcom {
  CL_CONVOLUTION_MODE_CONVOLUTION_QCOM = 1,
  CL_CONVOLUTION_MODE_DEPTHWISE_QCOM,
  CL_CONVOLUTION_MODE_TRANSPOSE_QCOM
};
enum cl_activation_function_qcom { CL_ACTIVATION_RELU = 1, CL_ACTIVATION_RELU6 };
enum DoubleNormMode { CL_BATCHNORM_MODE_SPATIAL_QCOM = 1 };
enum DoublePooling { CL_POOLING_MODE_MAX_QCOM = 1, CL_POOLING_MODE_AVERAGE_EXCLUDE_PADDING_QCOM };
enum cl_binary_op_qcom {
  CL_TENSOR_OP_ADD_QCOM = 1,
  CL_TENSOR_OP_SUB_QCOM,
  CL_TENSOR_OP_MUL_QCOM,
  CL_TENSOR_OP_DIV_QCOM,
  CL_TENSOR_OP_MIN_QCOM,
  CL_TENSOR_OP_MAX_QCOM
};
enum cl_fc_weight_transform_qcom {
  CL_FC_WEIGHT_TRANSFORM_NONE_QCOM = 1,
  CL_FC_WEIGHT_TRANSFORM_TRANSPOSE_QCOM
};
enum cl_gemm_transform_qcom { CL_GEMM_TRANSFORM_NONE_QCOM = 1, CL_GEMM_TRANSFORM_TRANSPOSE_QCOM };
enum DoubleSoftmaxAlgorithm { CL_SOFTMAX_ALGORITHM_ACCURATE_QCOM = 1 };
enum cl_softmax_mode_qcom { CL_SOFTMAX_MODE_SPATIAL_QCOM = 1 };
enum cl_pad_mode_qcom { CL_PAD_MODE_CONSTANT_QCOM = 1, CL_PAD_MODE_REFLECT_QCOM };

struct DoubleScalar {
  union {
    cl_float single;
  } value;
  cl_channel_type type;
};

struct cl_ml_tensor_desc_qcom {
  cl_channel_type type;
  cl_ml_tensor_layout_qcom layout;
  cl_uint n, c, h, w, zero;
  DoubleRank num_dimensions;
  cl_uint zeros[1];
};

struct cl_ml_tensor_memory_desc_qcom {
  cl_ml_tensor_qcom tensor;
  cl_mem memory;
};

struct cl_ml_op_convolution_desc_qcom {
  cl_convolution_mode_qcom mode;
  cl_uint groups, rank;
  cl_uint before[2], after[2], strides[2], dilations[2];
  cl_uint zero;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_activation_desc_qcom {
  cl_activation_function_qcom function;
  DoubleNans nans;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_batchnorm_desc_qcom {
  DoubleNormMode mode;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_pooling_desc_qcom {
  DoublePooling mode;
  cl_uint rank;
  cl_uint before[2], after[2], strides[2], window[2];
  DoubleNans nans;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_binary_desc_qcom {
  cl_binary_op_qcom kind;
  DoubleScalar alpha, beta, gamma;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_fully_connected_desc_qcom {
  cl_uint one;
  cl_fc_weight_transform_qcom transform;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_gemm_desc_qcom {
  cl_uint m, n, k;
  cl_gemm_transform_qcom a_transform, b_transform;
  DoubleScalar alpha, beta;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_softmax_desc_qcom {
  DoubleSoftmaxAlgorithm algorithm;
  cl_softmax_mode_qcom mode;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_concat_desc_qcom {
  cl_uint axis, count;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_pad_desc_qcom {
  cl_pad_mode_qcom mode;
  cl_uint zeros[2];
  cl_uint pads[8];  // Top, bottom, left, right.
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_depthtospace_desc_qcom {
  cl_uint block;
  cl_arithmetic_mode_qcom arithmetic;
};

struct cl_ml_op_resize_bilinear_desc_qcom {
  cl_bool align_corners, always_false;
  cl_arithmetic_mode_qcom arithmetic;
};

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 2
enum DoubleClipMode { CL_CLIP_BY_VALUE_QCOM = 1 };
struct cl_ml_op_clip_desc_qcom {
  DoubleClipMode mode;
  DoubleScalar max, min;
  cl_arithmetic_mode_qcom arithmetic;
};
#endif

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 3
enum { CL_ML_OP_PROPERTY_LIST_END_QCOM, CL_ML_BATCH_NORM_OP_EPSILON_QCOM };
#endif

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 4
enum cl_ml_tensor_usage_qcom {
  CL_TENSOR_USAGE_UNUSED_QCOM = 1,
  CL_TENSOR_USAGE_PARAMETER_QCOM,
  CL_TENSOR_USAGE_CNN_QCOM,
  CL_TENSOR_USAGE_TNN_QCOM
};
#endif

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 5
constexpr cl_channel_type CL_ML_QUANTIZED_4_BIT_AS_UINT32_QCOM = 0xD0B4;
enum { CL_ML_TENSOR_PROPERTY_LIST_END_QCOM, CL_ML_TENSOR_PROPERTY_QUANTIZATION_QCOM };
enum DoubleStructure { CL_ML_QUANTIZATION_DESC_QCOM = 1 };
enum DoubleQuantisation { CL_QUANTIZATION_MODE_4_BIT_AS_UINT32_QCOM = 1 };
struct cl_ml_quantization_desc_qcom {
  DoubleStructure structure;
  DoubleQuantisation mode;
  cl_uint scale_count;
  cl_ml_tensor_qcom *scales;
  void *next;
};
#endif

namespace clml_double {

using Tensor = cl_ml_tensor_qcom;
using Tuning = cl_ml_tuningcache_qcom;
using MemorySet = cl_ml_tensor_mem_desc_set_qcom;
using Convolution = cl_ml_op_convolution_desc_qcom;
using Activation = cl_ml_op_activation_desc_qcom;
using BatchNorm = cl_ml_op_batchnorm_desc_qcom;

// The arguments of an op's creation, between those that all of them have.
template <typename... Arguments>
using CreateOp = cl_int (*)(cl_context, const cl_ml_op_properties_qcom *, Arguments...,
                            cl_ml_op_qcom *, Tuning);

// The arguments of an enqueued command, between the queue and the events.
template <typename... Arguments>
using Enqueue = cl_int (*)(cl_command_queue, Arguments..., cl_uint, const cl_event *, cl_event *);

template <typename... Usage>
using CreateTensor = cl_int (*)(cl_context, const cl_ml_tensor_properties_qcom *,
                                const cl_ml_tensor_desc_qcom *, Usage..., Tensor *);

struct InEveryVersion {
  cl_int (*clReleaseMLTensorQCOM)(Tensor);
  cl_int (*clGetMLTensorMemorySizeQCOM)(cl_context, Tensor, uint32_t *);
  Enqueue<void *, cl_ml_tensor_layout_qcom, Tensor, cl_mem> clEnqueueWriteMLTensorDataQCOM;
  Enqueue<Tensor, cl_mem, void *, cl_ml_tensor_layout_qcom> clEnqueueReadMLTensorDataQCOM;
  Enqueue<Tensor, cl_mem, Tensor, cl_mem> clEnqueueCopyMLTensorDataQCOM;

  cl_int (*clCreateMLTensorMemoryDescriptorSetQCOM)(MemorySet *);
  cl_int (*clUpdateMLTensorMemoryDescriptorSetQCOM)(MemorySet, uint32_t,
                                                    const cl_ml_tensor_memory_desc_qcom *);
  cl_int (*clReleaseMLTensorMemoryDescriptorSetQCOM)(MemorySet);

  cl_int (*clCreateMLTuningCacheQCOM)(Tuning *);
  cl_int (*clLoadMLTuningCacheQCOM)(Tuning, size_t, const unsigned char *);
  cl_int (*clSaveMLTuningCacheQCOM)(Tuning, size_t, unsigned char *, size_t *);
  cl_int (*clReleaseMLTuningCacheQCOM)(Tuning);
  cl_int (*clTuneMLOpQCOM)(cl_command_queue, cl_ml_op_qcom, MemorySet, Tuning, void *);

  cl_int (*clReleaseMLOpQCOM)(cl_ml_op_qcom);
  Enqueue<cl_ml_op_qcom, MemorySet> clEnqueueMLOpQCOM;
  Enqueue<cl_recording_qcom, size_t, void *, size_t, void *, size_t, void *, size_t, void *, size_t,
          void *, size_t, void *, size_t, void *>
      clEnqueueRecordingMLOpQCOM;

  CreateOp<const Convolution *, Tensor, Tensor, Tensor, Tensor> clCreateMLOpConvolutionForwardQCOM;
  CreateOp<const Convolution *, const Activation *, Tensor, Tensor, Tensor, Tensor, Tensor>
      clCreateMLOpFusedConvolutionActivationForwardQCOM;
  CreateOp<const Convolution *, const BatchNorm *, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor,
           Tensor, Tensor>
      clCreateMLOpFusedConvolutionBatchNormForwardQCOM;
  CreateOp<const Convolution *, const BatchNorm *, const Activation *, Tensor, Tensor, Tensor,
           Tensor, Tensor, Tensor, Tensor, Tensor, Tensor>
      clCreateMLOpFusedConvolutionBatchNormActivationForwardQCOM;
  CreateOp<const BatchNorm *, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor>
      clCreateMLOpBatchNormForwardQCOM;
  CreateOp<const Activation *, Tensor, Tensor, Tensor> clCreateMLOpActivationForwardQCOM;
  CreateOp<const cl_ml_op_pooling_desc_qcom *, Tensor, Tensor, Tensor>
      clCreateMLOpPoolingForwardQCOM;
  CreateOp<const cl_ml_op_binary_desc_qcom *, Tensor, Tensor, Tensor> clCreateMLOpBinaryQCOM;
  CreateOp<const cl_ml_op_fully_connected_desc_qcom *, Tensor, Tensor, Tensor, Tensor>
      clCreateMLOpFullyConnectedQCOM;
  CreateOp<const cl_ml_op_gemm_desc_qcom *, Tensor, Tensor, Tensor> clCreateMLOpGemmQCOM;
  CreateOp<const cl_ml_op_softmax_desc_qcom *, Tensor, Tensor> clCreateMLOpSoftmaxQCOM;
  CreateOp<Tensor, Tensor> clCreateMLOpReshapeQCOM;
  CreateOp<const cl_ml_op_concat_desc_qcom *, const Tensor *, Tensor> clCreateMLOpConcatQCOM;
  CreateOp<const cl_ml_op_pad_desc_qcom *, Tensor, Tensor> clCreateMLOpPadQCOM;
  CreateOp<const cl_ml_op_depthtospace_desc_qcom *, Tensor, Tensor> clCreateMLOpDepthToSpaceQCOM;
  CreateOp<const cl_ml_op_resize_bilinear_desc_qcom *, Tensor, Tensor>
      clCreateMLOpResizeBilinearQCOM;
};

// Shifts each version's table, so that reading one as another calls the wrong functions.
template <int Version>
struct Shift {
  void *nothing[Version];
};

struct UntilVersion3 {
  CreateTensor<> clCreateMLTensorQCOM;
};

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 2
struct FromVersion2 : InEveryVersion {
  CreateOp<const cl_ml_op_clip_desc_qcom *, Tensor, Tensor> clCreateMLOpClipQCOM;
};
#endif

#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 4
struct FromVersion4 : FromVersion2 {
  CreateTensor<cl_ml_tensor_usage_qcom> clCreateMLTensorWithUsageQCOM;
};
#endif

template <int Version, typename... Functions>
struct Table : Shift<Version>, Functions... {};

}  // namespace clml_double

using CLMLInterfaceV1QCOM =
    clml_double::Table<1, clml_double::InEveryVersion, clml_double::UntilVersion3>;
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 2
using CLMLInterfaceV2QCOM =
    clml_double::Table<2, clml_double::FromVersion2, clml_double::UntilVersion3>;
#endif
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 3
using CLMLInterfaceV3QCOM =
    clml_double::Table<3, clml_double::FromVersion2, clml_double::UntilVersion3>;
#endif
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 4
using CLMLInterfaceV4QCOM = clml_double::Table<4, clml_double::FromVersion4>;
#endif
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 5
using CLMLInterfaceV5QCOM = clml_double::Table<5, clml_double::FromVersion4>;
#endif

extern "C" {
cl_int clQueryMLInterfaceVersionsQCOM(cl_int *majors, cl_int *minors, cl_uint room, cl_uint *count);
cl_int clGetMLInterfaceQCOM(void **table, cl_int major, cl_int minor);
cl_recording_qcom clNewRecordingQCOM(cl_command_queue queue, cl_int *status);
cl_int clEndRecordingQCOM(cl_recording_qcom recording);
}

#endif

// Tensors, and their data in the real driver's buffers.
#include "double.h"

#include <CL/cl_half.h>

#include <cstring>

namespace clml_double {
namespace {

constexpr size_t kLanes = 4;
constexpr size_t kLeadingElements = 16;
constexpr size_t kNibbles = 8;
constexpr size_t kRowsPerScale = 32;
constexpr int kZeroPoint = 7;

size_t element_size(Tensor tensor) { return tensor->type == CL_HALF_FLOAT ? 2 : 4; }

// The optimal layout starts with a gap and blocks the channels, so it is never row-major.
size_t stored_position(Tensor tensor, size_t row_major) {
  if (tensor->layout == CL_TENSOR_LAYOUT_NCHW_QCOM) return row_major;
  const size_t channels = tensor->dims[1], pixels = tensor->dims[2] * tensor->dims[3];
  const size_t n = row_major / pixels / channels, c = row_major / pixels % channels;
  const size_t block = n * ((channels + kLanes - 1) / kLanes) + c / kLanes;
  return kLeadingElements + (block * pixels + row_major % pixels) * kLanes + c % kLanes;
}

size_t stored_bytes(Tensor tensor) {
  Dims dims = tensor->dims;
  if (tensor->layout == CL_TENSOR_LAYOUT_NCHW_QCOM)
    return element_count(dims) * element_size(tensor);
  dims[1] = (dims[1] + kLanes - 1) / kLanes * kLanes;
  return (kLeadingElements + element_count(dims)) * element_size(tensor);
}

Bytes read_row_major(cl_command_queue queue, Tensor tensor, cl_mem memory) {
  require_live(tensor, "tensor");
  const size_t size = element_size(tensor), count = element_count(tensor->dims);
  Bytes stored(stored_bytes(tensor)), result(count * size);
  require(!real(queue).clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, stored.size(), stored.data(),
                                           0, nullptr, nullptr),
          "a tensor's memory is too small");
  for (size_t i = 0; i < count; i++) {
    std::memcpy(&result[i * size], &stored[stored_position(tensor, i) * size], size);
  }
  return result;
}

void write_row_major(cl_command_queue queue, Tensor tensor, cl_mem memory, const char *data) {
  require_live(tensor, "tensor");
  const size_t size = element_size(tensor), count = element_count(tensor->dims);
  Bytes stored(stored_bytes(tensor), '\xFF');
  for (size_t i = 0; i < count; i++) {
    std::memcpy(&stored[stored_position(tensor, i) * size], data + i * size, size);
  }
  require(!real(queue).clEnqueueWriteBuffer(queue, memory, CL_TRUE, 0, stored.size(), stored.data(),
                                            0, nullptr, nullptr),
          "a tensor's memory is too small");
}

cl_mem memory_of(Tensor tensor, const DoubleMemorySet &set) {
  require(set.memory.count(tensor), "a tensor is not in the descriptor set");
  require_live(set.memory.at(tensor), "buffer");
  return set.memory.at(tensor);
}

Array unpack(const uint32_t *words, const Dims &packed, const Array &scales) {
  const size_t rows = packed[2] * kNibbles, columns = packed[3];
  Array result = {{1, 1, rows, columns}, {}};
  for (size_t row = 0; row < rows; row++) {
    for (size_t column = 0; column < columns; column++) {
      const int nibble = words[row / kNibbles * columns + column] >> row % kNibbles * 4 & 15;
      result.values.push_back((nibble - kZeroPoint) * scales.at(0, 0, row / kRowsPerScale, column));
    }
  }
  return result;
}

const cl_ml_quantization_desc_qcom *quantisation_in(
    const cl_ml_tensor_properties_qcom *properties) {
  require(state().version >= 5, "packed weights need version 5");
  require(properties && properties[0] == CL_ML_TENSOR_PROPERTY_QUANTIZATION_QCOM &&
              properties[2] == CL_ML_TENSOR_PROPERTY_LIST_END_QCOM,
          "packed weights need their quantisation");
  const auto *quantisation = reinterpret_cast<cl_ml_quantization_desc_qcom *>(properties[1]);
  require_live(*quantisation->scales, "tensor");
  return quantisation;
}

Tensor new_tensor(const cl_ml_tensor_properties_qcom *properties,
                  const cl_ml_tensor_desc_qcom &form) {
  const bool packed = form.type == CL_ML_QUANTIZED_4_BIT_AS_UINT32_QCOM;
  const Dims dims = {form.n, form.c, form.h, form.w};
  require(packed || !properties, "only packed weights have properties");
  if (form.num_dimensions != CL_TENSOR_UNUSED_QCOM) {
    require(form.num_dimensions == CL_TENSOR_DIMENSIONS_4D_QCOM && element_count(dims),
            "a tensor must have four dimensions");
    require(packed || form.type == CL_FLOAT || form.type == CL_HALF_FLOAT, "its type is unknown");
  }
  const auto *quantisation = packed ? quantisation_in(properties) : nullptr;
  Tensor scales = packed ? *quantisation->scales : nullptr;
  Tensor tensor = new DoubleTensor{form.type, form.layout, dims, false, scales, 0, quantisation};
  remember(tensor, "tensor");
  return tensor;
}

cl_int create(cl_context, const cl_ml_tensor_properties_qcom *properties,
              const cl_ml_tensor_desc_qcom *form, Tensor *out) {
  return guarded("clCreateMLTensor", [&] { *out = new_tensor(properties, *form); });
}

cl_int create_with_usage(cl_context, const cl_ml_tensor_properties_qcom *properties,
                         const cl_ml_tensor_desc_qcom *form, cl_ml_tensor_usage_qcom usage,
                         Tensor *out) {
  return guarded("clCreateMLTensorWithUsage", [&] {
    require(
        (usage == CL_TENSOR_USAGE_UNUSED_QCOM) == (form->num_dimensions == CL_TENSOR_UNUSED_QCOM),
        "an unused tensor must say so");
    *out = new_tensor(properties, *form);
    (*out)->is_parameter = usage == CL_TENSOR_USAGE_PARAMETER_QCOM;
  });
}

cl_int release(Tensor tensor) {
  return guarded("clReleaseMLTensor", [&] {
    require_live(tensor, "tensor");
    require(!tensor->users, "an op still uses it");
    if (tensor->quantisation) require_quantisation_kept(tensor);
    forget(tensor, "tensor");
    delete tensor;
  });
}

cl_int get_memory_size(cl_context, Tensor tensor, uint32_t *size) {
  return guarded("clGetMLTensorMemorySize", [&] {
    require_live(tensor, "tensor");
    require(element_count(tensor->dims), "an unused tensor has no memory");
    *size = stored_bytes(tensor);
  });
}

cl_int transfer(const char *name, cl_command_queue queue, const std::vector<cl_mem> &buffers,
                cl_event *event, const std::function<void()> &work) {
  return guarded(name, [&] {
    require(!state().recordable_queues.count(queue), "only ops can be recorded");
    for (cl_mem buffer : buffers) {
      require(!state().on_chip.count(buffer), "on-chip memory is used outside a recording");
    }
    with_event(event, work);
  });
}

cl_int write(cl_command_queue queue, void *data, cl_ml_tensor_layout_qcom layout, Tensor tensor,
             cl_mem memory, cl_uint, const cl_event *, cl_event *event) {
  return transfer("clEnqueueWriteMLTensorData", queue, {memory}, event, [&] {
    require(layout == CL_TENSOR_LAYOUT_NCHW_QCOM, "the host cannot know the optimal layout");
    write_row_major(queue, tensor, memory, static_cast<char *>(data));
    require(state().version < 4 || tensor->is_parameter, "a constant must be a parameter");
  });
}

cl_int read(cl_command_queue queue, Tensor tensor, cl_mem memory, void *data,
            cl_ml_tensor_layout_qcom layout, cl_uint, const cl_event *, cl_event *event) {
  return transfer("clEnqueueReadMLTensorData", queue, {memory}, event, [&] {
    require(layout == CL_TENSOR_LAYOUT_NCHW_QCOM, "the host cannot know the optimal layout");
    const Bytes bytes = read_row_major(queue, tensor, memory);
    std::memcpy(data, bytes.data(), bytes.size());
  });
}

cl_int copy(cl_command_queue queue, Tensor from, cl_mem from_memory, Tensor to, cl_mem to_memory,
            cl_uint, const cl_event *, cl_event *event) {
  return transfer("clEnqueueCopyMLTensorData", queue, {from_memory, to_memory}, event, [&] {
    const Bytes bytes = read_row_major(queue, from, from_memory);
    require_live(to, "tensor");
    require(from->dims == to->dims && from->type == to->type, "a copy changes only the layout");
    write_row_major(queue, to, to_memory, bytes.data());
  });
}

}  // namespace

size_t element_count(const Dims &dims) { return dims[0] * dims[1] * dims[2] * dims[3]; }

void require_quantisation_kept(Tensor tensor) {
  require(tensor->quantisation->scales && *tensor->quantisation->scales == tensor->scales,
          "the description of a quantisation has not lived as long as its tensor");
}

Array load(cl_command_queue queue, Tensor tensor, const DoubleMemorySet &set) {
  Array result = {tensor->dims, std::vector<float>(element_count(tensor->dims))};
  if (result.values.empty()) return result;
  const Bytes bytes = read_row_major(queue, tensor, memory_of(tensor, set));
  if (tensor->scales) {
    const auto *words = reinterpret_cast<const uint32_t *>(bytes.data());
    return unpack(words, tensor->dims, load(queue, tensor->scales, set));
  }
  if (tensor->type == CL_FLOAT) {
    std::memcpy(result.values.data(), bytes.data(), bytes.size());
    return result;
  }
  const auto *halves = reinterpret_cast<const cl_half *>(bytes.data());
  for (float &value : result.values) value = cl_half_to_float(*halves++);
  return result;
}

void store(cl_command_queue queue, Tensor tensor, const DoubleMemorySet &set, const Array &array) {
  std::vector<cl_half> halves;
  const void *data = array.values.data();
  if (tensor->type == CL_HALF_FLOAT) {
    for (float value : array.values) halves.push_back(cl_half_from_float(value, CL_HALF_RTE));
    data = halves.data();
  }
  write_row_major(queue, tensor, memory_of(tensor, set), static_cast<const char *>(data));
}

void add_tensor_functions(CLMLInterfaceV5QCOM &table, UntilVersion3 &old) {
  old.clCreateMLTensorQCOM = create;
  table.clCreateMLTensorWithUsageQCOM = create_with_usage;
  table.clReleaseMLTensorQCOM = release;
  table.clGetMLTensorMemorySizeQCOM = get_memory_size;
  table.clEnqueueWriteMLTensorDataQCOM = write;
  table.clEnqueueReadMLTensorDataQCOM = read;
  table.clEnqueueCopyMLTensorDataQCOM = copy;
}

}  // namespace clml_double

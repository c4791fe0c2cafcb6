#include "region.h"

#include <algorithm>

namespace clmlc {
namespace {

uint64_t event_time(cl_event event, cl_profiling_info moment) {
  cl_ulong time = 0;
  check(clGetEventProfilingInfo(event, moment, sizeof time, &time, nullptr),
        "clGetEventProfilingInfo");
  return time;
}

void wait_and_release(cl_event event) {
  const cl_int status = clWaitForEvents(1, &event);
  clReleaseEvent(event);
  check(status, "clWaitForEvents");
}

}  // namespace

Region::Region(const Driver &driver, const Recipe &recipe, const clmlc_native_request &request,
               const Settings &settings)
    : driver_(driver),
      tuning_(driver, recipe, settings.tuning_dir, cleanup_),
      graph_(driver, request, tuning_.cache, cleanup_) {
  recipe.build(graph_);
  const size_t on_chip = place_tensors(settings);
  upload_constants();
  bind_memory();
  const bool tunes = settings.tune && !tuning_.loaded;
  if (tunes) tuning_.tune(graph_.ops, memory_);
  if (settings.record) record();

  summary_ =
      "CLML " + std::to_string(driver.version) + ", ops: " + std::to_string(graph_.ops.size());
  if (settings.record) summary_ += ", recorded";
  if (on_chip) summary_ += ", tensors on chip: " + std::to_string(on_chip);
  if (tunes || tuning_.loaded) summary_ += tunes ? ", tuned" : ", tuning loaded";
}

Region::~Region() { clFinish(driver_.queue); }

// The copies in are moment 0, op i is moment i + 1, and the copies out come last.
std::vector<Lifetime> Region::lifetimes(bool keep_tensors) const {
  const size_t end = graph_.ops.size() + 1;
  std::vector<Lifetime> result;
  for (const Tensor &tensor : graph_.tensors) {
    uint32_t bytes = 0;
    CLML_CALL(driver_, clGetMLTensorMemorySizeQCOM, driver_.context, tensor.handle, &bytes);
    result.push_back(
        {std::max<size_t>(bytes, 1), 0, tensor.contents || keep_tensors ? end : 0, false});
  }
  for (size_t moment = 1; moment < end; moment++) {
    const Op &op = graph_.ops[moment - 1];
    for (size_t input : op.inputs) result[input].last = std::max(result[input].last, moment);
    result[op.output] = {result[op.output].bytes, moment, keep_tensors ? end : moment, true};
  }
  for (const Port &port : graph_.outputs) {
    result[port.tensor].last = end;
    result[port.tensor].may_be_on_chip = false;
  }
  return result;
}

cl_mem Region::allocate(size_t bytes, std::optional<size_t> chip_offset) {
  cl_int status;
  cl_mem buffer;
  if (chip_offset) {
    const cl_mem_properties properties[] = {CL_MEM_ONCHIP_GLOBAL_QCOM, 1,
                                            CL_MEM_ONCHIP_GLOBAL_OFFSET_QCOM, *chip_offset, 0};
    buffer = clCreateBufferWithProperties(driver_.context, properties, CL_MEM_READ_WRITE, bytes,
                                          nullptr, &status);
  } else {
    buffer = clCreateBuffer(driver_.context, CL_MEM_READ_WRITE, bytes, nullptr, &status);
  }
  check(status, chip_offset ? "clCreateBufferWithProperties" : "clCreateBuffer");
  cleanup_.add([buffer] { clReleaseMemObject(buffer); });
  return buffer;
}

// Returns how many of them are on the chip.
size_t Region::place_tensors(const Settings &settings) {
  const std::vector<Lifetime> needs = lifetimes(settings.keep_tensors);
  const MemoryPlan plan = plan_memory(needs, settings.record ? driver_.on_chip_bytes : 0);
  std::vector<cl_mem> buffers;
  for (size_t bytes : plan.buffer_bytes) buffers.push_back(allocate(bytes));
  size_t on_chip = 0;
  for (size_t i = 0; i < needs.size(); i++) {
    const Placement &at = plan.placements[i];
    graph_.tensors[i].memory = at.on_chip ? allocate(needs[i].bytes, at.where) : buffers[at.where];
    on_chip += at.on_chip;
  }
  return on_chip;
}

void Region::upload_constants() {
  for (const Tensor &tensor : graph_.tensors) {
    if (!tensor.contents) continue;
    cl_event written = nullptr;
    CLML_CALL(driver_, clEnqueueWriteMLTensorDataQCOM, driver_.queue,
              const_cast<void *>(tensor.contents), CL_TENSOR_LAYOUT_NCHW_QCOM, tensor.handle,
              tensor.memory, 0, nullptr, &written);
    wait_and_release(written);
  }
}

void Region::bind_memory() {
  CLML_CALL(driver_, clCreateMLTensorMemoryDescriptorSetQCOM, &memory_);
  cleanup_.add([&on = driver_, made = memory_] {
    CLML_STATUS(on, clReleaseMLTensorMemoryDescriptorSetQCOM, made);
  });
  std::vector<cl_ml_tensor_memory_desc_qcom> bindings(graph_.tensors.size());
  for (size_t i = 0; i < bindings.size(); i++) {
    bindings[i].tensor = graph_.tensors[i].handle;
    bindings[i].memory = graph_.tensors[i].memory;
  }
  CLML_CALL(driver_, clUpdateMLTensorMemoryDescriptorSetQCOM, memory_,
            static_cast<uint32_t>(bindings.size()), bindings.data());
}

void Region::record() {
  cl_int status;
  cl_command_queue queue =
      clCreateCommandQueue(driver_.context, driver_.device, CL_QUEUE_RECORDABLE_QCOM, &status);
  check(status, "clCreateCommandQueue");
  cleanup_.add([queue] { clReleaseCommandQueue(queue); });
  recording_ = clNewRecordingQCOM(queue, &status);
  check(status, "clNewRecordingQCOM");
  for (const Op &op : graph_.ops) enqueue(queue, op, nullptr);
  check(clEndRecordingQCOM(recording_), "clEndRecordingQCOM");
}

void Region::copy_in(const Port &port, cl_event *event) {
  const Tensor &to = graph_.tensors[port.tensor];
  CLML_CALL(driver_, clEnqueueCopyMLTensorDataQCOM, driver_.queue, port.row_major, port.buffer,
            to.handle, to.memory, 0, nullptr, event);
}

void Region::copy_out(const Port &port, cl_event *event) {
  const Tensor &from = graph_.tensors[port.tensor];
  CLML_CALL(driver_, clEnqueueCopyMLTensorDataQCOM, driver_.queue, from.handle, from.memory,
            port.row_major, port.buffer, 0, nullptr, event);
}

void Region::enqueue(cl_command_queue queue, const Op &op, cl_event *event) {
  CLML_CALL(driver_, clEnqueueMLOpQCOM, queue, op.handle, memory_, 0, nullptr, event);
}

// The plan may reuse an input's memory for an output, so every copy in precedes every copy out.
void Region::run() {
  for (const Port &port : graph_.inputs) copy_in(port, nullptr);
  if (recording_) {
    // Each pair is an empty list: of changes to the recording, and last of events to wait for.
    CLML_CALL(driver_, clEnqueueRecordingMLOpQCOM, driver_.queue, recording_, 0, nullptr, 0,
              nullptr, 0, nullptr, 0, nullptr, 0, nullptr, 0, nullptr, 0, nullptr, 0, nullptr,
              nullptr);
  } else {
    for (const Op &op : graph_.ops) enqueue(driver_.queue, op, nullptr);
  }
  for (const Port &port : graph_.outputs) copy_out(port, nullptr);
}

const std::vector<clmlc_native_row> &Region::profile() {
  if (recording_) throw Failure("a recorded region cannot be profiled");
  std::vector<cl_event> events;
  Cleanup cleanup;
  cleanup.add([&events] {
    for (cl_event event : events) {
      if (event) clReleaseEvent(event);
    }
  });
  rows_.clear();
  const auto add_copy = [&](const char *name, const Port &port) {
    const uint64_t bytes = 2 * graph_.tensors[port.tensor].row_major_bytes();
    rows_.push_back({name, nullptr, 0, 0, 0, 0, bytes, true});
    return &events.emplace_back();
  };

  for (const Port &port : graph_.inputs) copy_in(port, add_copy("copy into CLML", port));
  for (const Op &op : graph_.ops) {
    uint64_t bytes = graph_.tensors[op.output].row_major_bytes();
    for (size_t input : op.inputs) bytes += graph_.tensors[input].row_major_bytes();
    rows_.push_back({op.name, op.nodes.data(), op.nodes.size(), 0, 0, op.flops, bytes, false});
    enqueue(driver_.queue, op, &events.emplace_back());
  }
  for (const Port &port : graph_.outputs) copy_out(port, add_copy("copy out of CLML", port));
  check(clFinish(driver_.queue), "clFinish");

  for (size_t i = 0; i < events.size(); i++) {
    const uint64_t origin = event_time(events.front(), CL_PROFILING_COMMAND_QUEUED);
    const uint64_t start = std::max(event_time(events[i], CL_PROFILING_COMMAND_START), origin);
    rows_[i].start_ns = start - origin;
    rows_[i].duration_ns = std::max(event_time(events[i], CL_PROFILING_COMMAND_END), start) - start;
  }
  return rows_;
}

std::vector<char> Region::read(Value value) {
  const Tensor &tensor = graph_.tensors[graph_.home(value).value()];
  std::vector<char> bytes(tensor.row_major_bytes());
  cl_event done = nullptr;
  CLML_CALL(driver_, clEnqueueReadMLTensorDataQCOM, driver_.queue, tensor.handle, tensor.memory,
            bytes.data(), CL_TENSOR_LAYOUT_NCHW_QCOM, 0, nullptr, &done);
  wait_and_release(done);
  return bytes;
}

}  // namespace clmlc

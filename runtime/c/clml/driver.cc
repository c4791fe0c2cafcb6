#include "driver.h"

#include <algorithm>
#include <map>

namespace clmlc {
namespace {

std::string device_text(cl_device_id device, cl_device_info query) {
  size_t size = 0;
  check(clGetDeviceInfo(device, query, 0, nullptr, &size), "clGetDeviceInfo");
  std::vector<char> text(size + 1);
  check(clGetDeviceInfo(device, query, size, text.data(), nullptr), "clGetDeviceInfo");
  return text.data();
}

template <typename Value>
Value queue_info(cl_command_queue queue, cl_command_queue_info query) {
  Value value{};
  check(clGetCommandQueueInfo(queue, query, sizeof(Value), &value, nullptr),
        "clGetCommandQueueInfo");
  return value;
}

bool lists(const std::string &extensions, const std::string &name) {
  return (" " + extensions + " ").find(" " + name + " ") != std::string::npos;
}

// The newest minor version of each major version.
std::map<cl_int, cl_int> offered_versions() {
  const char *call = "clQueryMLInterfaceVersionsQCOM";
  cl_uint count = 0;
  check(clQueryMLInterfaceVersionsQCOM(nullptr, nullptr, 0, &count), call);
  if (!count) throw Failure("the driver offers no CLML version");
  std::vector<cl_int> majors(count), minors(count);
  check(clQueryMLInterfaceVersionsQCOM(majors.data(), minors.data(), count, nullptr), call);
  std::map<cl_int, cl_int> offered;
  for (cl_uint i = 0; i < count; i++) offered[majors[i]] = std::max(offered[majors[i]], minors[i]);
  return offered;
}

}  // namespace

void check(cl_int status, const char *call) {
  if (status != CL_SUCCESS) {
    throw Failure(std::string(call) + " gave status " + std::to_string(status));
  }
}

Cleanup::~Cleanup() {
  for (auto action = actions_.rbegin(); action != actions_.rend(); ++action) (*action)();
}

Driver::Driver(cl_command_queue on) : queue(on) {
  context = queue_info<cl_context>(queue, CL_QUEUE_CONTEXT);
  device = queue_info<cl_device_id>(queue, CL_QUEUE_DEVICE);
  const std::string extensions = device_text(device, CL_DEVICE_EXTENSIONS);
  if (!lists(extensions, "cl_qcom_ml_ops")) throw Failure("the device lacks cl_qcom_ml_ops");
  negotiate();
  find_features(extensions);
  identity = device_text(device, CL_DEVICE_NAME) + "\n" + device_text(device, CL_DEVICE_VERSION) +
             "\n" + device_text(device, CL_DRIVER_VERSION) + "\n" + std::to_string(version);
}

void Driver::negotiate() {
  std::map<cl_int, cl_int> offered = offered_versions();
  newest_offered = offered.rbegin()->first;
  // A newer driver may serve our version without listing it.
  if (newest_offered > kNewestVersion) offered.emplace(kNewestVersion, 0);
  for (version = kNewestVersion; version >= 1; version--) {
    if (!offered.count(version)) continue;
    clGetMLInterfaceQCOM(&table_, version, offered[version]);
    if (table_) return;
  }
  throw Failure("the driver has CLML " + std::to_string(newest_offered) +
                ", and serves none of the versions 1 to " + std::to_string(kNewestVersion));
}

void Driver::find_features(const std::string &extensions) {
  auto properties = queue_info<cl_command_queue_properties>(queue, CL_QUEUE_PROPERTIES);
  profiling = properties & CL_QUEUE_PROFILING_ENABLE;
  can_record =
      lists(extensions, "cl_qcom_recordable_queues") && &clNewRecordingQCOM && &clEndRecordingQCOM;
  if (lists(extensions, "cl_qcom_onchip_global_memory") && &clCreateBufferWithProperties) {
    clGetDeviceInfo(device, CL_DEVICE_ONCHIP_GLOBAL_MEM_SIZE_QCOM, sizeof on_chip_bytes,
                    &on_chip_bytes, nullptr);
  }
}

}  // namespace clmlc

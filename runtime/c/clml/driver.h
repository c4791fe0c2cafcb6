// The CLML interface of one OpenCL queue, at the newest version that both sides know.
#ifndef CLMLC_CLML_DRIVER_H
#define CLMLC_CLML_DRIVER_H

#include "clmlc_native.h"

#include <CL/opencl.h>

#include <CL/cl_qcom_ml_ops.h>

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace clmlc {

// The newest version that both this code and the SDK that it is built with know.
constexpr int kNewestVersion =
    CL_QCOM_ML_OPS_H_MAJOR_VERSION < 5 ? CL_QCOM_ML_OPS_H_MAJOR_VERSION : 5;

// The C interface turns this into a note.
struct Failure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void check(cl_int status, const char *call);

// Runs its actions when it is destroyed, newest first.
class Cleanup {
 public:
  Cleanup() = default;
  Cleanup(const Cleanup &) = delete;
  Cleanup &operator=(const Cleanup &) = delete;
  ~Cleanup();

  void add(std::function<void()> action) { actions_.push_back(std::move(action)); }

 private:
  std::vector<std::function<void()>> actions_;
};

class Driver {
 public:
  // Throws if the device has no CLML, or no version in common with us.
  explicit Driver(cl_command_queue on);

  // Hands the function table to `call`, as the type that it has at the agreed version.
  template <int First, int Last, typename Call>
  cl_int with_table(Call call) const;

  cl_command_queue queue;
  cl_context context = nullptr;
  cl_device_id device = nullptr;
  std::string identity;  // Of the device and its driver.
  int version = 0;
  int newest_offered = 0;
  bool profiling = false;
  bool can_record = false;
  size_t on_chip_bytes = 0;

 private:
  void negotiate();
  void find_features(const std::string &extensions);

  template <typename Table, bool HasCall, typename Call>
  cl_int call_as([[maybe_unused]] Call call) const {
    if constexpr (HasCall) return call(static_cast<Table *>(table_));
    return CL_INVALID_OPERATION;
  }

  void *table_ = nullptr;
};

template <int First, int Last, typename Call>
cl_int Driver::with_table(Call call) const {
#define CLML_VERSION_CASE(n) \
  case n: return call_as<CLMLInterfaceV##n##QCOM, (First <= n && n <= Last)>(call)

  switch (version) {
    CLML_VERSION_CASE(1);
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 2
    CLML_VERSION_CASE(2);
#endif
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 3
    CLML_VERSION_CASE(3);
#endif
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 4
    CLML_VERSION_CASE(4);
#endif
#if CL_QCOM_ML_OPS_H_MAJOR_VERSION >= 5
    CLML_VERSION_CASE(5);
#endif
    default: return CL_INVALID_OPERATION;
  }
#undef CLML_VERSION_CASE
}

}  // namespace clmlc

// The status of a function that the versions `first` to `last` have.
#define CLML_STATUS_IN(first, last, driver, function, ...) \
  (driver).with_table<first, last>([&](auto *table) { return table->function(__VA_ARGS__); })
#define CLML_STATUS(driver, function, ...) CLML_STATUS_IN(1, 5, driver, function, __VA_ARGS__)

// These throw a Failure unless the function succeeds.
#define CLML_CALL_IN(first, last, driver, function, ...) \
  ::clmlc::check(CLML_STATUS_IN(first, last, driver, function, __VA_ARGS__), #function)
#define CLML_CALL(driver, function, ...) CLML_CALL_IN(1, 5, driver, function, __VA_ARGS__)

// Drivers without recording or OpenCL 3.0 lack these, and the library must load there too.
#pragma weak clNewRecordingQCOM
#pragma weak clEndRecordingQCOM
#pragma weak clCreateBufferWithProperties

#endif

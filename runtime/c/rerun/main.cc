// clml-rerun: runs dumped regions through CLML, and compares their tensors with the dump's.
#include "cases.h"
#include "region.h"

#include <CL/cl_half.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>

extern "C" {
#include "device.h"
#include "exported.h"
#include "npy.h"
}

namespace clmlc {
namespace {

constexpr const char *kUsage =
    "usage: clml-rerun [--region NUMBER] [--device DEVICE] [DATA_DIR]\n"
    "Reruns each region, or one, and exits with 1 if a tensor differs from the dump's.\n";

struct Array {
  std::vector<char> bytes;
  bool is_half;

  size_t size() const { return bytes.size() / (is_half ? sizeof(cl_half) : sizeof(float)); }

  double operator[](size_t i) const {
    cl_half half;
    float single;
    if (is_half) {
      std::memcpy(&half, &bytes[i * sizeof half], sizeof half);
      return cl_half_to_float(half);
    }
    std::memcpy(&single, &bytes[i * sizeof single], sizeof single);
    return single;
  }
};

Array load(const std::string &folder, const std::string &stem) {
  npy_array file;
  clmlc_error error;
  if (!npy_read((folder + "/" + stem + ".npy").c_str(), &file, &error))
    throw Failure(error.message);
  const char *data = static_cast<char *>(file.data);
  Array array = {{data, data + file.bytes}, file.element_size == sizeof(cl_half)};
  free(file.data);
  return array;
}

// The largest error, as a fraction of the largest finite magnitude. NaNs and infinities must match.
double relative_error(const Array &actual, const Array &expected) {
  if (actual.bytes.size() != expected.bytes.size()) return INFINITY;
  double error = 0, magnitude = 0;
  for (size_t i = 0; i < expected.size(); i++) {
    if (std::isfinite(expected[i]) && std::isfinite(actual[i])) {
      error = std::max(error, std::abs(actual[i] - expected[i]));
      magnitude = std::max(magnitude, std::abs(expected[i]));
    } else if (actual[i] != expected[i] && !(std::isnan(actual[i]) && std::isnan(expected[i]))) {
      return INFINITY;
    }
  }
  return error == 0 ? 0 : error / magnitude;
}

bool compare(const std::string &label, std::vector<char> actual, const Array &expected) {
  const double error = relative_error({std::move(actual), expected.is_half}, expected);
  const bool matches = error <= (expected.is_half ? 2e-2 : 1e-4);
  std::printf("  %-7s %.2e  %s\n", matches ? "ok" : "DIFFERS", error, label.c_str());
  return matches;
}

cl_mem buffer_with(const Driver &driver, std::vector<char> bytes, Cleanup &cleanup) {
  cl_int status;
  cl_mem buffer = clCreateBuffer(driver.context, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR,
                                 bytes.size(), bytes.data(), &status);
  check(status, "clCreateBuffer");
  cleanup.add([buffer] { clReleaseMemObject(buffer); });
  return buffer;
}

std::string numbered(const char *role, size_t number) { return role + std::to_string(number); }

// Returns how many tensors differ.
size_t rerun(const Driver &driver, const Case &dumped, const std::string &folder) {
  const Recipe &recipe = recipes().at(dumped.recipe);
  recipe.require_version(driver);
  Cleanup cleanup;
  std::vector<cl_mem> inputs, outputs;
  std::deque<Array> expected, weights;
  std::vector<clmlc_native_constant> constants;
  for (size_t i = 0; i < dumped.input_count; i++) {
    inputs.push_back(buffer_with(driver, load(folder, numbered("input_", i)).bytes, cleanup));
  }
  for (size_t i = 0; i < dumped.output_count; i++) {
    const size_t size = expected.emplace_back(load(folder, numbered("output_", i))).bytes.size();
    outputs.push_back(buffer_with(driver, std::vector<char>(size), cleanup));
  }
  for (size_t i = 0; i < dumped.constants.size(); i++) {
    const Array &array = weights.emplace_back(load(folder, numbered("constant_", i)));
    constants.push_back({dumped.constants[i], array.bytes.data(), array.bytes.size()});
  }
  clmlc_native_request request = {};
  request.inputs = inputs.data();
  request.input_count = inputs.size();
  request.outputs = outputs.data();
  request.output_count = outputs.size();
  request.constants = constants.data();
  request.constant_count = constants.size();
  Settings settings;
  settings.keep_tensors = true;
  Region region(driver, recipe, request, settings);
  region.run();

  std::printf("region %s, %s (%s)\n", dumped.folder, dumped.name, region.summary().c_str());
  size_t differing = 0;
  for (const DumpedTensor &tensor : dumped.intermediates) {
    differing += !compare(tensor.name, region.read(tensor.value), load(folder, tensor.file));
  }
  for (size_t i = 0; i < outputs.size(); i++) {
    std::vector<char> actual(expected[i].bytes.size());
    check(clEnqueueReadBuffer(driver.queue, outputs[i], CL_TRUE, 0, actual.size(), actual.data(), 0,
                              nullptr, nullptr),
          "clEnqueueReadBuffer");
    differing += !compare(numbered("output_", i), std::move(actual), expected[i]);
  }
  return differing;
}

bool rerun_all(const clmlc_options &options, const std::string &data, const char *only) {
  std::vector<Case> chosen;
  for (const Case &each : cases()) {
    if (!only || same_text(only, each.folder)) chosen.push_back(each);
  }
  if (chosen.empty()) throw Failure(std::string("there is no region ") + only);
  device on = {};
  Cleanup cleanup;
  cleanup.add([&on] { clmlc_close_device(&on); });
  clmlc_error error;
  if (!clmlc_open_device(&options, &on, &error)) throw Failure(error.message);
  std::printf("device: %s\n", on.description);
  const Driver driver(on.queue);
  size_t differing = 0;
  for (const Case &each : chosen) differing += rerun(driver, each, data + "/" + each.folder);
  std::printf("tensors that differ from the dump's: %zu\n", differing);
  return differing == 0;
}

}  // namespace
}  // namespace clmlc

int main(int count, char **words) {
  clmlc_options options = {};
  const char *data = CLMLC_DUMP_DATA, *only = nullptr;
  for (int i = 1; i < count; i++) {
    if (same_text(words[i], "--region") && i + 1 < count) {
      only = words[++i];
    } else if (same_text(words[i], "--device") && i + 1 < count) {
      options.device = words[++i];
    } else if (words[i][0] != '-') {
      data = words[i];
    } else {
      const bool asked = same_text(words[i], "--help");
      std::fputs(clmlc::kUsage, asked ? stdout : stderr);
      return asked ? 0 : 2;
    }
  }
  try {
    return clmlc::rerun_all(options, data, only) ? 0 : 1;
  } catch (const std::exception &failure) {
    std::fprintf(stderr, "clml-rerun: error: %s\n", failure.what());
    return 1;
  }
}

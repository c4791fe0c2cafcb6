// A file is a line with the format's version and the fingerprint of the rest, and then CLML's data.
#include "tuning.h"

#include <cinttypes>
#include <cstdio>
#include <fstream>
#include <random>
#include <sstream>

namespace clmlc {
namespace {

std::string hexadecimal(uint64_t number) {
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, number);
  return digits;
}

std::string first_line(const std::string &data) {
  return "clmlc-clml-tuning 1 " + hexadecimal(fingerprint(data));
}

}  // namespace

Tuning::Tuning(const Driver &driver, const Recipe &recipe, const std::string &directory,
               Cleanup &cleanup)
    : driver_(driver) {
  CLML_CALL(driver, clCreateMLTuningCacheQCOM, &cache);
  cleanup.add([&driver, made = cache] { CLML_STATUS(driver, clReleaseMLTuningCacheQCOM, made); });
  if (directory.empty()) return;
  path_ = directory + "/clml-" + hexadecimal(recipe.fingerprint) + "-" +
          hexadecimal(fingerprint(driver.identity)) + ".tuning";
  loaded = load();
}

bool Tuning::load() {
  std::ifstream file(path_, std::ios::binary);
  std::string line;
  if (!std::getline(file, line)) return false;
  std::ostringstream rest;
  rest << file.rdbuf();
  std::string data = rest.str();
  auto *bytes = reinterpret_cast<unsigned char *>(data.data());
  return line == first_line(data) &&
         CLML_STATUS(driver_, clLoadMLTuningCacheQCOM, cache, data.size(), bytes) == CL_SUCCESS;
}

void Tuning::tune(const std::vector<Op> &ops, cl_ml_tensor_mem_desc_set_qcom memory) {
  cl_int status;
  cl_command_queue queue =
      clCreateCommandQueue(driver_.context, driver_.device, CL_QUEUE_PROFILING_ENABLE, &status);
  check(status, "clCreateCommandQueue");
  Cleanup cleanup;
  cleanup.add([queue] {
    clFinish(queue);
    clReleaseCommandQueue(queue);
  });
  // An op that cannot be tuned still runs.
  for (const Op &op : ops) {
    CLML_STATUS(driver_, clTuneMLOpQCOM, queue, op.handle, memory, cache, nullptr);
  }
  if (!path_.empty()) save();
}

void Tuning::save() {
  size_t size = 0;
  if (CLML_STATUS(driver_, clSaveMLTuningCacheQCOM, cache, 0, nullptr, &size) || !size) return;
  std::string data(size, '\0');
  auto *bytes = reinterpret_cast<unsigned char *>(data.data());
  if (CLML_STATUS(driver_, clSaveMLTuningCacheQCOM, cache, data.size(), bytes, &size)) return;
  const std::string temporary = path_ + "." + hexadecimal(std::random_device()()) + ".partial";
  std::ofstream file(temporary, std::ios::binary);
  file << first_line(data) << '\n' << data;
  file.close();
  if (!file || std::rename(temporary.c_str(), path_.c_str())) std::remove(temporary.c_str());
}

}  // namespace clmlc

// The C interface. No exception gets past it.
#include <cstdio>

#include "region.h"

struct clmlc_native_device {
  clmlc::Driver driver;
  clmlc::Settings settings;
};

struct clmlc_native_region : clmlc::Region {
  using Region::Region;
};

namespace clmlc {
namespace {

void write_note(clmlc_native_note *note, const char *text) {
  std::snprintf(note->text, sizeof note->text, "%s", text);
}

// What `action` returns, or else null or false.
template <typename Action>
auto noting_failure(clmlc_native_note *note, Action action) -> decltype(action()) {
  try {
    return action();
  } catch (const std::exception &failure) {
    write_note(note, failure.what());
    return {};
  }
}

const Recipe &recipe_for(const char *graph) {
  const uint64_t wanted = fingerprint(graph);
  for (const Recipe &recipe : recipes()) {
    if (recipe.fingerprint == wanted) return recipe;
  }
  throw Failure("the CLML library was not generated for it; export this artifact, and rebuild");
}

clmlc_native_device *open(cl_command_queue queue, const char *tuning_dir, bool tune,
                          clmlc_native_note *note) {
  return noting_failure(note, [&] {
    const Driver driver(queue);
    std::string agreed = "version " + std::to_string(driver.version);
    if (driver.newest_offered != driver.version) {
      agreed += " (the driver's newest is " + std::to_string(driver.newest_offered) + ")";
    }
    write_note(note, agreed.c_str());
    // A recording has one event for all of its ops, so it is of no use to a profile.
    const bool record = driver.can_record && !driver.profiling;
    return new clmlc_native_device{driver, {tuning_dir ? tuning_dir : "", tune, record}};
  });
}

clmlc_native_region *prepare(clmlc_native_device *device, const clmlc_native_request *request,
                             clmlc_native_note *note) {
  const auto attempt = [&](bool record) {
    return noting_failure(note, [&] {
      const Recipe &recipe = recipe_for(request->graph);
      recipe.require_version(device->driver);
      Settings settings = device->settings;
      settings.record = record;
      auto *region = new clmlc_native_region(device->driver, recipe, *request, settings);
      write_note(note, region->summary().c_str());
      return region;
    });
  };
  // A driver that refuses the recording or the on-chip memory may still run the ops.
  clmlc_native_region *recorded = device->settings.record ? attempt(true) : nullptr;
  return recorded ? recorded : attempt(false);
}

bool run(clmlc_native_region *region, clmlc_native_note *note) {
  return noting_failure(note, [&] {
    region->run();
    return true;
  });
}

bool profile(clmlc_native_region *region, const clmlc_native_row **rows, size_t *count,
             clmlc_native_note *note) {
  return noting_failure(note, [&] {
    const std::vector<clmlc_native_row> &timed = region->profile();
    *rows = timed.data();
    *count = timed.size();
    return true;
  });
}

void release(clmlc_native_region *region) { delete region; }

void close(clmlc_native_device *device) { delete device; }

constexpr clmlc_native_api kApi = {open, prepare, run, profile, release, close};

}  // namespace
}  // namespace clmlc

__attribute__((visibility("default"))) const clmlc_native_api *clmlc_native_get_api(unsigned abi) {
  return abi == CLMLC_NATIVE_ABI ? &clmlc::kApi : nullptr;
}

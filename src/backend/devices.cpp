#include "backend/devices.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>

#include "backend/cpu/cpu.h"
#include "backend/cuda/cuda.h"
#include "backend/reference/reference.h"
#include "backend/self_check.h"
#include "base/error.h"

namespace idem {
namespace {

struct Device {
  std::string_view name;
  bool (*present)();
  std::unique_ptr<Backend> (*make)(int threads);
  bool only_by_name = false;
};

// Best first.
constexpr Device kDevices[] = {
#ifdef IDEM_HAS_CUDA
    // Until it has passed on a real GPU: see docs/gpu.md.
    {"cuda", cuda::gpu_present, [](int) { return cuda::make_backend(); }, true},
#endif
    {"avx2", [] { return avx2_kernels() != nullptr; },
     [](int threads) -> std::unique_ptr<Backend> {
       return std::make_unique<CpuBackend>(*avx2_kernels(), threads);
     }},
    {"reference", [] { return true; },
     [](int) -> std::unique_ptr<Backend> { return std::make_unique<ReferenceBackend>(); }},
};

const Device* find_device(std::string_view name) {
  const Device* device = std::find_if(std::begin(kDevices), std::end(kDevices),
                                      [&](const Device& d) { return d.name == name; });
  if (device == std::end(kDevices) || !device->present()) {
    invalid("device \"{}\" is not available; this build and machine have: {}", name,
            fmt::join(present_devices(), ", "));
  }
  return device;
}

bool passes_self_check(const Device& device) {
  static std::mutex mutex;
  static std::map<std::string_view, bool> verdicts;
  const std::lock_guard lock(mutex);
  const auto [verdict, is_new] = verdicts.try_emplace(device.name, false);
  if (is_new) {
    try {
      self_check(*device.make(1), /*thorough=*/device.name == "cuda");
      verdict->second = true;
    } catch (const Error& error) {
      fmt::print(stderr, "idem: not using device {}, which failed its self-check: {}\n",
                 device.name, error.what());
    }
  }
  return verdict->second;
}

}  // namespace

std::vector<std::string> present_devices() {
  std::vector<std::string> names;
  for (const Device& device : kDevices) {
    if (device.present()) names.emplace_back(device.name);
  }
  return names;
}

std::string choose_device(std::string_view wanted) {
  const Device* device = wanted.empty() ? std::begin(kDevices) : find_device(wanted);
  const auto serves = [&](const Device& d) {
    return (!d.only_by_name || d.name == wanted) && d.present() && passes_self_check(d);
  };
  while (device->name != "reference" && !serves(*device)) ++device;
  return std::string(device->name);
}

std::unique_ptr<Backend> make_backend(std::string_view device, int threads) {
  return find_device(device)->make(threads);
}

}  // namespace idem

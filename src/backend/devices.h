// Choosing a backend.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"

namespace idem {

// The devices that this build can use on this machine, best first. The last is "reference".
std::vector<std::string> present_devices();

// The device to serve on: `wanted`, or the best CPU device if that is empty. A device is checked
// against the reference the first time that it is chosen. One that fails is reported on stderr
// and the next is taken, which gives the same answers. Throws if `wanted` is unknown or absent.
std::string choose_device(std::string_view wanted);

// A new backend, unchecked. `threads` is for CPU devices, and 0 means default_threads().
std::unique_ptr<Backend> make_backend(std::string_view device, int threads);

}  // namespace idem

// What this process may use of the machine. `root` is where /proc and /sys are, for tests.
#pragma once

#include <cstddef>
#include <string>

namespace idem {

// Bytes of memory that can be taken without swapping or passing a cgroup's limit. File cache that
// the kernel can drop counts as available.
std::size_t available_memory(const std::string& root = "");

// One thread for each physical core that the process may run on, within its cgroups' CPU quotas.
// Hyperthreads are left out because kernels already fill a core's vector units.
int default_threads(const std::string& root = "");

}  // namespace idem

// What this process may use of the machine.
#pragma once

#include <cstddef>

namespace idem {

// Bytes of memory that can be taken without swapping.
std::size_t available_memory();

}  // namespace idem

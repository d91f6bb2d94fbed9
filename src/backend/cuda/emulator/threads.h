#pragma once

#include "backend/cuda/stream.h"

namespace idem::cuda {

// Runs a kernel that was compiled for the host, with `shared` as its dynamic shared memory.
void emulate(const Launch& launch, std::span<std::byte> shared);

}  // namespace idem::cuda

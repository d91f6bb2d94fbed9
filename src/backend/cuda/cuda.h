#pragma once

#include <memory>

#include "backend/backend.h"
#include "backend/cuda/stream.h"

namespace idem::cuda {

// Needs gpu_present().
std::unique_ptr<Backend> make_backend();

}  // namespace idem::cuda

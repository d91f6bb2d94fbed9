#pragma once

#include "backend/backend.h"
#include "backend/cuda/stream.h"

namespace idem::cuda {

// A table as its file stores it, or a matrix in tiles.
struct DeviceWeights : Weights {
  DataType type = DataType::kF32;
  int rows = 0;
  int columns = 0;
  float global_scale = 1;
  Buffer memory;
};

std::size_t packed_bytes(const DeviceWeights& stored);
void pack(Stream& stream, const DeviceWeights& stored, std::byte* tiles);

}  // namespace idem::cuda

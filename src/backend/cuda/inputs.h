// The input side of a linear layer: norm or gate, and then quantisation.
#pragma once

#include "backend/backend.h"
#include "backend/cuda/stream.h"

namespace idem::cuda {

// One for each family of weights, and the nested one as Hopper's warpgroups read it.
enum class InputForm : std::uint8_t { kFloat, kFlat, kNested, kWarpgroup };

struct PreparedInput {
  const std::byte* data;  // InputTiles, or for unquantised weights [token][chunk] of 256 floats.
  int tokens;
  int token_tiles;  // With padding, whose contents are garbage.
  int chunks;
};

// Leaves room for kernels that read `padding` tokens at a time.
PreparedInput prepare_input(Stream& stream, Scratch& scratch, const LinearInput& input,
                            InputForm form, int padding);

}  // namespace idem::cuda

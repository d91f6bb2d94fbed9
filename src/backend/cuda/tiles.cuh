// How weights and activations lie in device memory: in tiles of one chunk, each lane's operands of
// a matrix product side by side. A chunk is four spans of 64 columns, and a span is two steps of
// 32. Lane 4g + t works on rows g and g + 8, called side 0 and side 1.
//
// Tiles past the edge of a matrix are filled with zeros, which change no sum.
#pragma once

#include <type_traits>

#include "backend/cuda/warp.cuh"
#include "formats/blocks.h"

namespace idem::cuda {

using arith::kChunk;

inline constexpr int kSpans = 4;
inline constexpr int kTileRows = 16;
inline constexpr int kTileTokens = 8;

// Signed codes are kept in the top bits of a byte, so that unpacking needs no sign extension. The
// products are then too large by a power of two, which is taken out of the scale exactly.
template <class Block>
inline constexpr int kCodeShift = std::is_same_v<Block, Q4_K> ? 0 : 8 - Block::kBits;

template <int kBits>
struct Codes {
  Quad nibbles[kSpans][kLanes];  // The top four bits. Step 0 is in the low nibbles.
  // The other bits, as fields within each byte, by step and then by word.
  std::uint32_t rest[kSpans][kLanes][kBits - 4];
};

template <>
struct Codes<4> {
  Quad nibbles[kSpans][kLanes];
};

template <>
struct Codes<8> {
  Quad bytes[kSpans][2][kLanes];
};

// A matrix is [row tile][chunk] of these. Each pair of halves is side 0, then side 1.
template <class Block>
struct alignas(16) WeightTile {
  static constexpr int kRows = kTileRows;
  Codes<Block::kBits> codes;
  uint2 scales[kSpans][8];  // [span][g]: a pair of halves for each step.
};

template <>
struct alignas(16) WeightTile<Q4_K> {
  static constexpr int kRows = kTileRows;
  Codes<4> codes;
  Quad group_scales[8];    // [g]: a byte for each group and side.
  uint2 group_mins[8][2];  // [g][groups 0-3, groups 4-7]: a word for each side.
  uint2 scales[8];         // [g]: a pair of scales, and a pair of min scales.
};

template <>
struct alignas(16) WeightTile<Q6_K> {
  static constexpr int kRows = kTileRows;
  Codes<6> codes;
  uint2 group_scales[kSpans][8];  // [span][g]: a byte for each group and side.
  std::uint32_t scales[8];        // [g]: a pair.
};

// Unquantised weights have a row for each lane.
template <class Block>
  requires(Block::kFamily == Family::kFloat)
struct WeightTile<Block> {
  static constexpr int kRows = kLanes;
  static constexpr int kPerQuad = sizeof(Quad) / sizeof(Block);
  Quad quads[kChunk / kPerQuad][kLanes];
};

// Quantised activations are [chunk][token tile] of these.
struct InputTile {
  struct Nested {
    // Each group's sum of codes. kWarpgroup has 16-bit values. kNested has 128 * high + low, as
    // eight high bytes and then eight low ones, which makes a B operand.
    Quad sums[kTileTokens];
    float steps[kTileTokens];
  };

  union {
    Quad codes[kSpans][kLanes];              // b0 and b1 for each step.
    Quad columns[kChunk / 16][kTileTokens];  // kWarpgroup: 16 consecutive codes.
  };
  union {
    float steps[kSpans][kTileTokens / 2][2][2];  // Flat: [span][token / 2][step][token % 2].
    Nested nested;
  };
};

}  // namespace idem::cuda

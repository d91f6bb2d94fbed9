// A prepared input is [chunk][token] of Input<family>, so that a product reads it straight through.
//
// Narrow codes are multiplied as unsigned numbers and summed in the two shorts of a lane, each of
// which takes half of every quad. A `start` is those two shorts at minus the codes' offset times
// the sum of their activations. Sums wrap on the way, and end at the signed products', which fit.
#pragma once

#include "backend/cpu/kernels/packed.h"

namespace idem::cpu::IDEM_ISA {

template <Family kFamily>
struct Input;

template <>
struct alignas(Ints) Input<Family::kFloat> {
  float values[arith::kChunk];
};

template <>
struct alignas(Ints) Input<Family::kFlat> {
  std::int8_t codes[arith::kChunk];
  float steps[kChunkSpans];
  std::uint32_t starts[2][kChunkSpans];  // For codes of four bits and of five.
};

template <>
struct alignas(Ints) Input<Family::kNested> {
  std::int8_t codes[arith::kChunk];
  std::uint32_t starts[2 * kChunkSpans];  // For groups of 16 codes of six bits.
  std::int16_t span_sums[kChunkSpans];
  float step;
};

}  // namespace idem::cpu::IDEM_ISA

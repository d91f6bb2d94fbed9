// A prepared input is [chunk][token] of Input<form>, so that a product reads it straight through.
//
// Narrow codes are multiplied as unsigned numbers and summed in the two shorts of a lane, each of
// which takes half of every quad. A `start` is those two shorts at minus the codes' offset times
// the sum of their activations. Sums wrap on the way, and end at the signed products', which fit.
#pragma once

#include "backend/cpu/kernels.h"
#include "backend/cpu/kernels/packed.h"

namespace idem::cpu::IDEM_ISA {

template <class Block>
consteval InputForm form_of() {
  if constexpr (Block::kFamily == Family::kFlat) {
    return Block::kBits == 8 ? InputForm::kWideFlat : InputForm::kFlat;
  }
  return Block::kFamily == Family::kFloat ? InputForm::kFloat : InputForm::kNested;
}

template <InputForm kForm>
struct Input;

template <>
struct alignas(Ints) Input<InputForm::kFloat> {
  float values[arith::kChunk];
};

template <>
struct alignas(Ints) Input<InputForm::kFlat> {
  std::int8_t codes[arith::kChunk];
  float steps[kChunkSpans];
  std::uint32_t starts[2][kChunkSpans];  // For codes of four bits and of five.
};

// Two products of whole bytes can overflow a short, so codes of eight bits are multiplied as
// shorts. Moving the weight's sign to the activation also works, and was 20% slower.
template <>
struct alignas(Ints) Input<InputForm::kWideFlat> {
  std::int16_t codes[2][arith::kChunk / 2];  // The even ones, and the odd.
  float steps[kChunkSpans];
};

template <>
struct alignas(Ints) Input<InputForm::kNested> {
  std::int8_t codes[arith::kChunk];
  std::uint32_t starts[2 * kChunkSpans];  // For groups of 16 codes of six bits.
  std::int16_t span_sums[kChunkSpans];
  float step;
};

template <class Block>
using InputOf = Input<form_of<Block>()>;

}  // namespace idem::cpu::IDEM_ISA

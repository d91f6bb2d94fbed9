// Turning floats into integers, whose sums are exact in any order.
#pragma once

#include <cstdint>

#include "backend/arithmetic/elementary.h"

namespace idem::arith {

// A linear layer's inputs are cut into chunks, whose partial sums are added in order.
inline constexpr int kChunk = 256;

// What the magnitude of a block is scaled to.
inline constexpr float kActivationLimit = 127;  // A block's largest value.
inline constexpr float kKeyLimit = 32000;       // The Euclidean norm of a key or a query.
inline constexpr float kValueLimit = 4095;      // A value's largest element.
inline constexpr float kWeightLimit = 8191;     // A segment's largest attention weight.

// Orders as |x| does, with NaN above everything, so the largest does not depend on the order.
IDEM_PORTABLE std::uint32_t magnitude_bits(float x) {
  return bits_of(x) & 0x7fffffff;
}

// x * factor rounded once to the nearest integer, ties to even. It must be within 2^22.
IDEM_PORTABLE std::int32_t round_product(float x, float factor) {
  return static_cast<std::int32_t>(bits_of(fused(x, factor, kRounder)) - kRounderBits);
}

// A block is step * codes. If its magnitude is not finite the step is NaN, which spoils whatever
// the block is used for, so those codes may be anything.
struct Quantiser {
  float step = 0;
  float inverse = 0;

  IDEM_PORTABLE Quantiser(float magnitude, float limit) {
    if (magnitude_bits(magnitude) >= 0x7f800000) {
      step = float_from(0x7fc00000);
    } else if (magnitude >= 0x1p-60F) {
      step = magnitude / limit;
      inverse = limit / magnitude;
    }
  }

  IDEM_PORTABLE std::int32_t code(float x) const { return round_product(x, inverse); }
};

}  // namespace idem::arith

// Reductions over a row.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "backend/arithmetic/quantise.h"

namespace idem::reference {

inline float sum_of_squares(std::span<const float> x) {
  std::array<float, arith::kSumLanes> lanes{};
  for (std::size_t i = 0; i < x.size(); ++i) {
    float& lane = lanes[i % arith::kSumLanes];
    lane = arith::fused(x[i], x[i], lane);
  }
  for (int half = arith::kSumLanes / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

inline float largest_magnitude(std::span<const float> x) {
  std::uint32_t largest = 0;
  for (const float value : x) largest = std::max(largest, arith::magnitude_bits(value));
  return float_from(largest);
}

// Writes the codes of `x` and returns their step.
inline float quantise(std::span<const float> x, float magnitude, float limit, std::int16_t* codes) {
  const arith::Quantiser quantiser(magnitude, limit);
  for (const float value : x) {
    *codes++ = static_cast<std::int16_t>(std::isnan(quantiser.step) ? 0 : quantiser.code(value));
  }
  return quantiser.step;
}

}  // namespace idem::reference

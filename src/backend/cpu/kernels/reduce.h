// Reductions over a row.
#pragma once

#include "backend/cpu/kernels/lanes.h"

namespace idem::cpu::IDEM_ISA {

IDEM_PORTABLE float sum_of_squares(const float* x, int count) {
  constexpr int kChains = arith::kSumLanes / kLanes;
  Floats chains[kChains];
  chains[0] = Floats(0.0F);
  // The chains that a short row never reaches hold zero, and adding that changes nothing.
  const int used = smaller(ceil_div(count, kLanes), kChains);
  for (int c = 0; c < used; ++c) {
    Floats sum(0.0F);
    for (int i = c * kLanes; i < count; i += arith::kSumLanes) {
      const Floats value = load_up_to(x + i, count - i);
      sum = fused(value, value, sum);
    }
    chains[c] = sum;
  }
  for (int half = kChains / 2; half > 0; half /= 2) {
    for (int c = 0; c < smaller(half, used - half); ++c) chains[c] = chains[c] + chains[c + half];
  }
  return float_from(fold_lanes(
      as_bits(chains[0]), [](Ints a, Ints b) { return as_bits(from_bits(a) + from_bits(b)); }));
}

// No lane may be NaN.
IDEM_PORTABLE float largest_lane(Floats x) {
  return float_from(fold_lanes(
      as_bits(x), [](Ints a, Ints b) { return as_bits(larger(from_bits(a), from_bits(b))); }));
}

// `count` is a multiple of kLanes.
IDEM_PORTABLE float largest_magnitude(const float* x, int count) {
  Ints largest(0);
#pragma GCC unroll 4
  for (int i = 0; i < count; i += kLanes) {
    largest = larger(largest, Ints::load(x + i) & Ints(0x7fffffff));
  }
  return float_from(fold_lanes(largest, [](Ints a, Ints b) { return larger(a, b); }));
}

// Writes the codes of `x` and returns their step. `count` is a multiple of 2 * kLanes.
IDEM_PORTABLE float quantise(const float* x, int count, float magnitude, float limit,
                             std::int16_t* codes) {
  const arith::Quantiser quantiser(magnitude, limit);
  for (int i = 0; i < count; i += 2 * kLanes) {
    low_shorts(round_products(Floats::load(x + i), quantiser.inverse),
               round_products(Floats::load(x + i + kLanes), quantiser.inverse))
        .store(codes + i);
  }
  return quantiser.step;
}

}  // namespace idem::cpu::IDEM_ISA

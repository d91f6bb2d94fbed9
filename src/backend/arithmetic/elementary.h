// Float functions, written once over a lane type F: a float on a CPU or in a CUDA thread, or a SIMD
// vector. F is constructible from a float and has + - * / < >, and the three functions that follow
// for float. Vector overloads are found by argument-dependent lookup.
#pragma once

#include <cmath>

#include "base/portable.h"

namespace idem::arith {

IDEM_PORTABLE float fused(float a, float b, float c) {
  return fmaf(a, b, c);
}

IDEM_PORTABLE float select(bool condition, float if_true, float if_false) {
  return condition ? if_true : if_false;
}

IDEM_PORTABLE float low_bits_as_exponent(float x) {
  return float_from(bits_of(x) << 23);
}

// Adding this to a float below 2^22 rounds it to an integer, which is left in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr std::uint32_t kRounderBits = 0x4b400000;

inline constexpr float kLog2E = 0x1.715476p0F;

template <class F>
IDEM_PORTABLE F larger(F a, F b) {
  return select(a > b, a, b);
}

// 2^x for x up to 127, within 2 ulp. Exactly 1 at 0, and NaN for NaN. Zero below -64, which keeps
// the products that follow clear of denormals, where some CPUs are slow.
template <class F>
IDEM_PORTABLE F two_to(F x) {
  const F biased_rounder(kRounder + 127);
  const F rounded = x + biased_rounder;
  const F f = x - (rounded - biased_rounder);
  F p = fused(F(0x1.5bba14p-10F), f, F(0x1.3cea88p-7F));
  p = fused(p, f, F(0x1.c6b752p-5F));
  p = fused(p, f, F(0x1.ebf9bcp-3F));
  p = fused(p, f, F(0x1.62e42ap-1F));
  p = fused(p, f, F(1.0F));
  return select(x < F(-64.0F), F(0.0F), p * low_bits_as_exponent(rounded));
}

template <class F>
IDEM_PORTABLE F silu(F x) {
  const F exponent = x * F(-kLog2E);
  return x / (F(1.0F) + two_to(select(exponent > F(127.0F), F(127.0F), exponent)));
}

// What RMS norm multiplies a row by, before its weights.
IDEM_PORTABLE float inverse_rms(float sum_of_squares, int width, float epsilon) {
  return 1.0F / sqrtf(sum_of_squares / static_cast<float>(width) + epsilon);
}

// A sum of squares runs element i in FMA chain i % kSumLanes, and then adds the upper half of the
// chains to the lower until one is left.
inline constexpr int kSumLanes = 256;

// One element of a rotated pair: `own` and its partner, whose sine is negated for the first.
template <class F>
IDEM_PORTABLE F rotate(F own, F partner, F cosine, F signed_sine) {
  return fused(partner, signed_sine, own * cosine);
}

}  // namespace idem::arith

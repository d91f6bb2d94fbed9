// Double-precision functions for work that is done once a model, a token or a candidate. They
// stand in for libm's, whose last bits differ between machines.
#pragma once

#include <cmath>
#include <cstdint>

#include "base/portable.h"

namespace idem::arith {

inline constexpr double kLn2 = 0x1.62e42fefa39efp-1;

// To the nearest integer, for |x| below 2^51.
IDEM_PORTABLE double nearest(double x) {
  return (x + 0x1.8p52) - 0x1.8p52;
}

// e^x to about 1e-15, for x up to 700. Zero below -700.
IDEM_PORTABLE double exp(double x) {
  if (!(x >= -700)) return 0;
  const double n = nearest(x * 0x1.71547652b82fep0);
  const double r = (x - n * 0x1.62e42feep-1) - n * 0x1.a39ef35793c76p-33;
  double sum = 1;
  for (int k = 13; k > 0; --k) sum = 1 + sum * (r * (1.0 / k));
  return sum * bit_cast<double>(static_cast<std::uint64_t>(n + 1023) << 52);
}

// The natural logarithm to about 1e-15, for a positive, normal x.
IDEM_PORTABLE double log(double x) {
  // Splits x into 2^n * m, with m between the root of a half and the root of two.
  const auto bits = bit_cast<std::int64_t>(x);
  const std::int64_t n = (bits - 0x3fe6a09e667f3bcdLL) >> 52;
  const auto m = bit_cast<double>(bits - n * (std::int64_t{1} << 52));
  const double s = (m - 1) / (m + 1);
  double sum = 0;
  for (int k = 19; k > 0; k -= 2) sum = 1.0 / k + sum * (s * s);
  return static_cast<double>(n) * kLn2 + 2 * s * sum;
}

struct Turn {
  float cosine;
  float sine;
};

// RoPE's turn at `position`. The angle is rounded to a float first, as models were trained with.
// It must be below 2^50.
IDEM_PORTABLE Turn turn_at(int position, float frequency) {
  const double angle = static_cast<float>(position) * frequency;
  const double quarters = nearest(angle * 0x1.45f306dc9c883p-1);
  const double r =
      ::fma(quarters, -0x1.1a62633145c07p-54, ::fma(quarters, -0x1.921fb54442d18p0, angle));
  double cosine = 1;
  double sine = 1;
  for (int k = 14; k > 0; k -= 2) {
    cosine = 1 - cosine * (r * r * (1.0 / (k * (k - 1))));
    sine = 1 - sine * (r * r * (1.0 / (k * (k + 1))));
  }
  const auto c = static_cast<float>(cosine);
  const auto s = static_cast<float>(sine * r);
  switch (static_cast<std::int64_t>(quarters) & 3) {
    case 0:
      return {c, s};
    case 1:
      return {-s, c};
    case 2:
      return {-c, -s};
    default:
      return {s, -c};
  }
}

}  // namespace idem::arith

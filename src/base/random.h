#pragma once

#include <cstdint>

#include "base/portable.h"

namespace idem {

// A seeded stream that is the same everywhere, which the standard distributions are not.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(mix64(seed)) {}

  std::uint64_t next() { return mix64(state_ += 0x9e3779b97f4a7c15ULL); }

  // In [low, high].
  int between(int low, int high) { return low + static_cast<int>(next() % (high - low + 1)); }

  // Bell-shaped, with mean 0 and standard deviation 1: a sum of four uniform values.
  float normal() {
    const std::uint64_t x = next();
    const auto sum = (x & 0xffff) + (x >> 16 & 0xffff) + (x >> 32 & 0xffff) + (x >> 48);
    return (static_cast<float>(sum) - 131070.0F) / 37837.0F;
  }

 private:
  std::uint64_t state_;
};

}  // namespace idem

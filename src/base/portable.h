// Small functions that scalar code, SIMD kernels and CUDA kernels all share.
#pragma once

#include <cstdint>

// Always inlined, so that a copy compiled for one instruction set is never linked into another.
#ifdef __CUDACC__
#define IDEM_PORTABLE __host__ __device__ __forceinline__
#else
#define IDEM_PORTABLE inline __attribute__((always_inline))
#endif

namespace idem {

template <class To, class From>
IDEM_PORTABLE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

IDEM_PORTABLE std::uint32_t bits_of(float x) {
  return bit_cast<std::uint32_t>(x);
}

IDEM_PORTABLE float float_from(std::uint32_t bits) {
  return bit_cast<float>(bits);
}

template <class T>
IDEM_PORTABLE constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
IDEM_PORTABLE constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The SplitMix64 finaliser: a bijection in which every input bit reaches every output bit.
IDEM_PORTABLE constexpr std::uint64_t mix64(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

}  // namespace idem

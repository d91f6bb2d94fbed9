// Formats with a float scale for 256 weights, and an integer one for each group. See blocks.h.
#pragma once

#include "formats/codings.h"

namespace idem {

template <DataType kType, int kGroup, int kBits, class Coding, bool kMins = false>
using Nested = Quantised<kType, Family::kNested, 256, kGroup, kBits, Coding, kMins>;

// Twelve bytes that hold eight scales (kind 0) and eight mins (kind 1), of six bits each.
IDEM_PORTABLE int six_bit_value(const std::uint8_t* bytes, int kind, int g) {
  const int low = bytes[4 * kind + g % 4];
  return g < 4 ? low & 63 : (bytes[g + 4] >> (4 * kind) & 15) | (low >> 6) << 4;
}

struct Q2_K : Nested<DataType::kQ2_K, 16, 2, Offset<0>, kWithMins> {
  std::uint8_t scales[16];
  std::uint8_t pairs[64];
  F16 d;
  F16 dmin;

  IDEM_PORTABLE int group_scale(int g) const { return scales[g] & 15; }
  IDEM_PORTABLE int group_min(int g) const { return scales[g] >> 4; }
  IDEM_PORTABLE int field(int i) const { return field_in<2, 32>(pairs, i); }
};

struct Q3_K : Nested<DataType::kQ3_K, 16, 3, Offset<4>> {
  std::uint8_t high_bits[32];
  std::uint8_t pairs[64];
  std::uint8_t scales[12];
  F16 d;

  IDEM_PORTABLE int group_scale(int g) const {
    return (field_in<4, 8>(scales, g) | field_in<2, 4>(scales + 8, g) << 4) - 32;
  }
  IDEM_PORTABLE int field(int i) const {
    return field_in<2, 32>(pairs, i) | field_in<1, 32>(high_bits, i) << 2;
  }
};

struct Q4_K : Nested<DataType::kQ4_K, 32, 4, Offset<0>, kWithMins> {
  F16 d;
  F16 dmin;
  std::uint8_t scales[12];
  std::uint8_t nibbles[128];

  IDEM_PORTABLE int group_scale(int g) const { return six_bit_value(scales, 0, g); }
  IDEM_PORTABLE int group_min(int g) const { return six_bit_value(scales, 1, g); }
  IDEM_PORTABLE int field(int i) const { return field_in<4, 32>(nibbles, i); }
};

struct Q5_K : Nested<DataType::kQ5_K, 32, 5, Offset<0>, kWithMins> {
  F16 d;
  F16 dmin;
  std::uint8_t scales[12];
  std::uint8_t high_bits[32];
  std::uint8_t nibbles[128];

  IDEM_PORTABLE int group_scale(int g) const { return six_bit_value(scales, 0, g); }
  IDEM_PORTABLE int group_min(int g) const { return six_bit_value(scales, 1, g); }
  IDEM_PORTABLE int field(int i) const {
    return field_in<4, 32>(nibbles, i) | field_in<1, 32>(high_bits, i) << 4;
  }
};

struct Q6_K : Nested<DataType::kQ6_K, 16, 6, Offset<32>> {
  std::uint8_t nibbles[128];
  std::uint8_t high_pairs[64];
  std::int8_t scales[16];
  F16 d;

  IDEM_PORTABLE int group_scale(int g) const { return scales[g]; }
  IDEM_PORTABLE int field(int i) const {
    return field_in<4, 64>(nibbles, i) | field_in<2, 32>(high_pairs, i) << 4;
  }
};

struct IQ4_XS : Nested<DataType::kIQ4_XS, 32, 4, NonLinear> {
  F16 d;
  std::uint8_t scale_pairs[2];
  std::uint8_t scales[4];
  std::uint8_t nibbles[128];

  IDEM_PORTABLE int group_scale(int g) const {
    return (field_in<4, 1>(scales, g) | field_in<2, 1>(scale_pairs, g) << 4) - 32;
  }
  IDEM_PORTABLE int field(int i) const { return field_in<4, 16>(nibbles, i); }
};

}  // namespace idem

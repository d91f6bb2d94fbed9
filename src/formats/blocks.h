// The stored weight formats. Each is a block of bytes as GGUF lays it out, with accessors that
// present it as one of three families, which is all that the arithmetic knows of it:
//
//   float   weight = value()
//   flat    weight = scale() * code(i)
//   nested  weight = scale() * group_scale(g) * code(i) - min_scale() * group_min(g)
//
// Blocks hold only bytes, because files promise no alignment.
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace idem {

enum class DataType : std::uint8_t { kF32, kF16, kBF16, kQ8_0, kQ4_0, kQ5_0, kQ4_K, kQ6_K };

enum class Family : std::uint8_t { kFloat, kFlat, kNested };

struct F32 {
  static constexpr DataType kType = DataType::kF32;
  static constexpr Family kFamily = Family::kFloat;
  static constexpr int kWeights = 1;
  std::uint8_t bytes[4];

  IDEM_PORTABLE float value() const { return bit_cast<float>(*this); }
};

struct F16 {
  static constexpr DataType kType = DataType::kF16;
  static constexpr Family kFamily = Family::kFloat;
  static constexpr int kWeights = 1;
  std::uint8_t bytes[2];

  IDEM_PORTABLE std::uint32_t bits() const { return bit_cast<std::uint16_t>(*this); }
  IDEM_PORTABLE float value() const {
    const std::uint32_t magnitude = (bits() & 0x7fff) << 13;
    // The product moves the exponent's bias, and is exact for denormals too.
    const std::uint32_t wide = magnitude >= 0x0f800000 ? magnitude | 0x7f800000
                                                       : bits_of(float_from(magnitude) * 0x1p112F);
    return float_from(wide | (bits() & 0x8000) << 16);
  }
};

struct BF16 {
  static constexpr DataType kType = DataType::kBF16;
  static constexpr Family kFamily = Family::kFloat;
  static constexpr int kWeights = 1;
  std::uint8_t bytes[2];

  IDEM_PORTABLE float value() const {
    return float_from(std::uint32_t{bit_cast<std::uint16_t>(*this)} << 16);
  }
};

struct Q8_0 {
  static constexpr DataType kType = DataType::kQ8_0;
  static constexpr Family kFamily = Family::kFlat;
  static constexpr int kWeights = 32;
  static constexpr int kBits = 8;
  F16 d;
  std::int8_t codes[32];

  IDEM_PORTABLE float scale() const { return d.value(); }
  IDEM_PORTABLE int code(int i) const { return codes[i]; }
};

struct Q4_0 {
  static constexpr DataType kType = DataType::kQ4_0;
  static constexpr Family kFamily = Family::kFlat;
  static constexpr int kWeights = 32;
  static constexpr int kBits = 4;
  F16 d;
  std::uint8_t nibbles[16];

  IDEM_PORTABLE float scale() const { return d.value(); }
  IDEM_PORTABLE int code(int i) const { return (nibbles[i % 16] >> (i / 16 * 4) & 15) - 8; }
};

struct Q5_0 {
  static constexpr DataType kType = DataType::kQ5_0;
  static constexpr Family kFamily = Family::kFlat;
  static constexpr int kWeights = 32;
  static constexpr int kBits = 5;
  F16 d;
  std::uint8_t high_bits[4];
  std::uint8_t nibbles[16];

  IDEM_PORTABLE float scale() const { return d.value(); }
  IDEM_PORTABLE int code(int i) const {
    return ((nibbles[i % 16] >> (i / 16 * 4) & 15) | (high_bits[i / 8] >> (i % 8) & 1) << 4) - 16;
  }
};

// Codes are unsigned here, and signed in every other format.
struct Q4_K {
  static constexpr DataType kType = DataType::kQ4_K;
  static constexpr Family kFamily = Family::kNested;
  static constexpr int kWeights = 256;
  static constexpr int kBits = 4;
  static constexpr int kGroup = 32;
  static constexpr bool kHasMins = true;
  F16 d;
  F16 dmin;
  std::uint8_t scales[12];  // Eight scales and eight mins, of six bits each.
  std::uint8_t nibbles[128];

  IDEM_PORTABLE float scale() const { return d.value(); }
  IDEM_PORTABLE float min_scale() const { return dmin.value(); }
  IDEM_PORTABLE int group_scale(int g) const {
    return g < 4 ? scales[g] & 63 : (scales[g + 4] & 15) | (scales[g - 4] >> 6) << 4;
  }
  IDEM_PORTABLE int group_min(int g) const {
    return g < 4 ? scales[g + 4] & 63 : scales[g + 4] >> 4 | (scales[g] >> 6) << 4;
  }
  IDEM_PORTABLE int code(int i) const {
    return nibbles[i / 64 * 32 + i % 32] >> (i / 32 % 2 * 4) & 15;
  }
};

struct Q6_K {
  static constexpr DataType kType = DataType::kQ6_K;
  static constexpr Family kFamily = Family::kNested;
  static constexpr int kWeights = 256;
  static constexpr int kBits = 6;
  static constexpr int kGroup = 16;
  static constexpr bool kHasMins = false;
  std::uint8_t nibbles[128];
  std::uint8_t high_pairs[64];
  std::int8_t scales[16];
  F16 d;

  IDEM_PORTABLE float scale() const { return d.value(); }
  IDEM_PORTABLE int group_scale(int g) const { return scales[g]; }
  IDEM_PORTABLE int code(int i) const {
    const int low = nibbles[i / 128 * 64 + i % 64] >> (i / 64 % 2 * 4) & 15;
    const int high = high_pairs[i / 128 * 32 + i % 32] >> (i / 32 % 4 * 2) & 3;
    return (low | high << 4) - 32;
  }
};

// Weight `index` of the row that starts at `row`, as a float.
template <class Block>
IDEM_PORTABLE float weight_at(const Block* row, int index) {
  const Block& block = row[index / Block::kWeights];
  [[maybe_unused]] const int i = index % Block::kWeights;
  if constexpr (Block::kFamily == Family::kFloat) {
    return block.value();
  } else if constexpr (Block::kFamily == Family::kFlat) {
    return block.scale() * static_cast<float>(block.code(i));
  } else {
    const int g = i / Block::kGroup;
    const float step = block.scale() * static_cast<float>(block.group_scale(g));
    float weight = step * static_cast<float>(block.code(i));
    if constexpr (Block::kHasMins) {
      weight -= block.min_scale() * static_cast<float>(block.group_min(g));
    }
    return weight;
  }
}

// Calls `visit.operator()<Block>()` with the block type that stores `type`.
template <class Visitor>
decltype(auto) with_block(DataType type, const Visitor& visit) {
  switch (type) {
    case DataType::kF32:
      return visit.template operator()<F32>();
    case DataType::kF16:
      return visit.template operator()<F16>();
    case DataType::kBF16:
      return visit.template operator()<BF16>();
    case DataType::kQ8_0:
      return visit.template operator()<Q8_0>();
    case DataType::kQ4_0:
      return visit.template operator()<Q4_0>();
    case DataType::kQ5_0:
      return visit.template operator()<Q5_0>();
    case DataType::kQ4_K:
      return visit.template operator()<Q4_K>();
    case DataType::kQ6_K:
      return visit.template operator()<Q6_K>();
  }
  __builtin_unreachable();
}

}  // namespace idem

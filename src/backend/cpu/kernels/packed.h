// How weights lie in memory. A panel is kPanelRows rows side by side, a row to a lane, so no sum
// ever crosses lanes. It is an array of Packed<Block>, each of which holds one stored block of
// every row in as many bytes as the file spends on them. `v` picks one of the panel's vectors of
// rows.
#pragma once

#include <type_traits>

#include "backend/cpu/kernels/lanes.h"
#include "formats/blocks.h"

namespace idem::cpu::IDEM_ISA {

// A quad is four consecutive codes of a row, one in each byte of its lane. A span is eight quads.
inline constexpr int kSpan = 32;
inline constexpr int kSpanQuads = kSpan / 4;
inline constexpr int kChunkSpans = arith::kChunk / kSpan;

// Moves bits [from, from + count) of each byte to bit `to`, and clears the others.
IDEM_PORTABLE Ints move_bits(Ints x, int from, int count, int to) {
  const Ints moved = from == to ? x : from > to ? x >> (from - to) : x << (to - from);
  return moved & each_byte(((1 << count) - 1) << to);
}

// A span of codes of kBits each. Narrow codes are kept unsigned.
//   4: two quads share a word.
//   5: likewise, and the last word holds the fifth bits.
//   6: three words hold three quads, and a fourth in their top bits.
template <int kBits>
struct Span {
  Ints words[kBits][kPanelVectors];

  IDEM_PORTABLE Ints quad(int q, int v) const {
    if constexpr (kBits == 8) {
      return words[q][v];
    } else if constexpr (kBits == 6) {
      const int w = q / 4 * 3;
      if (q % 4 < 3) return move_bits(words[w + q % 4][v], 0, 6, 0);
      return move_bits(words[w][v], 6, 2, 0) | move_bits(words[w + 1][v], 6, 2, 2) |
             move_bits(words[w + 2][v], 6, 2, 4);
    } else {
      const Ints low = move_bits(words[q / 2][v], q % 2 * 4, 4, 0);
      if constexpr (kBits == 5) return low | move_bits(words[4][v], q, 1, 4);
      return low;
    }
  }

  IDEM_PORTABLE void set(int v, const Ints (&quads)[kSpanQuads]) {
    IDEM_UNROLL for (int w = 0; w < kBits; ++w) {
      Ints word(0);
      if constexpr (kBits == 8) {
        word = quads[w];
      } else if constexpr (kBits == 6) {
        word = quads[w / 3 * 4 + w % 3] | move_bits(quads[w / 3 * 4 + 3], w % 3 * 2, 2, 6);
      } else if (w < 4) {
        word = move_bits(quads[2 * w], 0, 4, 0) | move_bits(quads[2 * w + 1], 0, 4, 4);
      } else {
        IDEM_UNROLL for (int q = 0; q < kSpanQuads; ++q) word = word | move_bits(quads[q], 4, 1, q);
      }
      words[w][v] = word;
    }
  }
};

// One float of each row.
template <class Stored>
struct alignas(Ints) Column {
  Stored values[kPanelRows];

  // The two vectors of BF16 share lanes, so that a shift or a mask widens each.
  IDEM_PORTABLE static int slot_of(int row) {
    return std::is_same_v<Stored, BF16> ? row % kLanes * 2 + row / kLanes : row;
  }

  IDEM_PORTABLE Floats get(int v) const {
    if constexpr (std::is_same_v<Stored, BF16>) {
      const Ints both = Ints::load(values);
      return from_bits(v == 0 ? both << 16 : both & Ints(0xffff0000));
    } else if constexpr (std::is_same_v<Stored, F16>) {
      return Floats::load_f16(values + v * kLanes);
    } else {
      return Floats::load(values + v * kLanes);
    }
  }
};

template <int kBits>
struct FlatBlock {
  Span<kBits> codes;
  Column<F16> scale;
};

// A nested block's scales, as its products use them.
template <class Block>
struct NestedScales {
  static constexpr int kGroups = arith::kChunk / Block::kGroup;

  Floats scale[kPanelVectors];
  Floats negated_min_scale[kPanelVectors];
  Ints group_scales[kGroups][kPanelVectors];    // In both shorts.
  Ints group_mins[kGroups / 2][kPanelVectors];  // Of two consecutive groups.
};

template <class Block>
struct NestedBlock {
  // Q4_K's twelve bytes of scales and mins, or a byte for each group, as the file has them.
  Ints groups[sizeof(Block::scales) / 4][kPanelVectors];
  Column<F16> scale[Block::kHasMins ? 2 : 1];  // The second is of the mins.
  Span<Block::kBits> spans[kChunkSpans];

  IDEM_PORTABLE void decode(NestedScales<Block>& out) const {
    IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      out.scale[v] = scale[0].get(v);
      if constexpr (Block::kHasMins) out.negated_min_scale[v] = -scale[1].get(v);
      IDEM_UNROLL for (int w = 0; w < NestedScales<Block>::kGroups / 4; ++w) {
        const Ints scales = Block::kHasMins ? six_bit_values(0, w, v) : groups[w][v];
        IDEM_UNROLL for (int i = 0; i < 4; ++i) out.group_scales[4 * w + i][v] =
            widen_bytes(scales, i, i);
        if constexpr (Block::kHasMins) {
          const Ints mins = six_bit_values(1, w, v);
          out.group_mins[2 * w][v] = widen_bytes(mins, 0, 1);
          out.group_mins[2 * w + 1][v] = widen_bytes(mins, 2, 3);
        }
      }
    }
  }

 private:
  // The scales (0) or mins (1) of the first or second four groups.
  IDEM_PORTABLE Ints six_bit_values(int kind, int half, int v) const {
    if (half == 0) return move_bits(groups[kind][v], 0, 6, 0);
    return move_bits(groups[2][v], 4 * kind, 4, 0) | move_bits(groups[kind][v], 6, 2, 4);
  }
};

template <class Block>
auto packed_form() {
  if constexpr (Block::kFamily == Family::kFloat) {
    return Column<Block>{};
  } else if constexpr (Block::kFamily == Family::kFlat) {
    return FlatBlock<Block::kBits>{};
  } else {
    return NestedBlock<Block>{};
  }
}

template <class Block>
using Packed = decltype(packed_form<Block>());

}  // namespace idem::cpu::IDEM_ISA

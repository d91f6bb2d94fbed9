// Repacking transposes the stored blocks of a panel's rows as 32-bit words, decodes those to quads
// and encodes the quads as spans. A new format needs only its stored_quad.
#include <cstddef>

#include "backend/cpu/kernels/entries.h"
#include "backend/cpu/kernels/packed.h"

namespace idem::cpu::IDEM_ISA {
namespace {

using Sources = const std::byte* [kPanelRows];

// kCount words of each of kLanes rows.
template <int kCount>
struct Words {
  Ints at[kCount];

  IDEM_PORTABLE Words(const std::byte* const* rows, std::size_t offset) {
    static_assert(kCount >= 4);
    IDEM_UNROLL for (int i = 0; i < kCount; i += 4) {
      const int first = smaller(i, kCount - 4);  // Overlaps rather than read past the block.
      load_transposed(rows, offset + 4 * first, at + first);
    }
  }
};

// A quantised block is its f16 scales and these words, which come after them or before.
template <class Block>
constexpr std::size_t kWordsOffset = offsetof(Block, d) > 0 ? 0 : 2 + (sizeof(Block) - 2) % 4;
template <class Block>
using BlockWords = Words<(sizeof(Block) - 2) / 4>;

// The word at byte `offset` of a block.
template <class Block>
IDEM_PORTABLE const Ints* field(const BlockWords<Block>& words, std::size_t offset) {
  return words.at + (offset - kWordsOffset<Block>) / 4;
}

// Block::code for the four weights from `i`, before its offset is subtracted.
template <class Block>
IDEM_PORTABLE Ints stored_quad(const BlockWords<Block>& words, int i) {
  if constexpr (Block::kBits == 8) {
    return field<Block>(words, offsetof(Block, codes))[i / 4];
  } else {
    const Ints* nibbles = field<Block>(words, offsetof(Block, nibbles));
    if constexpr (std::is_same_v<Block, Q4_K>) {
      return move_bits(nibbles[i / 64 * 8 + i % 32 / 4], i / 32 % 2 * 4, 4, 0);
    } else if constexpr (std::is_same_v<Block, Q6_K>) {
      const Ints* pairs = field<Block>(words, offsetof(Block, high_pairs));
      return move_bits(nibbles[i / 128 * 16 + i % 64 / 4], i / 64 % 2 * 4, 4, 0) |
             move_bits(pairs[i / 128 * 8 + i % 32 / 4], i / 32 % 4 * 2, 2, 4);
    } else {
      const Ints low = move_bits(nibbles[i % 16 / 4], i / 16 * 4, 4, 0);
      if constexpr (std::is_same_v<Block, Q5_0>) {
        // The product copies bit b of the four to bit 4 of byte b.
        const Ints high = *field<Block>(words, offsetof(Block, high_bits)) >> i & Ints(15);
        return low | (high * Ints(0x02040810) & each_byte(16));
      }
      return low;
    }
  }
}

template <class Block>
IDEM_PORTABLE void pack_span(const BlockWords<Block>& words, int span, int v,
                             Span<Block::kBits>& out) {
  Ints quads[kSpanQuads];
  IDEM_UNROLL for (int q = 0; q < kSpanQuads; ++q) {
    quads[q] = stored_quad<Block>(words, span * kSpan + 4 * q);
  }
  out.set(v, quads);
}

template <class Stored>
IDEM_PORTABLE void gather(const Sources& rows, std::size_t offset, Column<Stored>& out) {
  IDEM_UNROLL for (int r = 0; r < kPanelRows; ++r) {
    __builtin_memcpy(&out.values[Column<Stored>::slot_of(r)], rows[r] + offset, sizeof(Stored));
  }
}

template <class Block>
IDEM_PORTABLE void pack_block(const Sources& rows, std::size_t offset, Packed<Block>& out) {
  for (int v = 0; v < kPanelVectors; ++v) {
    const BlockWords<Block> words(rows + v * kLanes, offset + kWordsOffset<Block>);
    if constexpr (Block::kFamily == Family::kFlat) {
      pack_span<Block>(words, 0, v, out.codes);
    } else {
      IDEM_UNROLL for (int s = 0; s < kChunkSpans; ++s) pack_span<Block>(words, s, v, out.spans[s]);
      const Ints* stored = field<Block>(words, offsetof(Block, scales));
      for (auto& group : out.groups) group[v] = *stored++;
    }
  }
  if constexpr (Block::kFamily == Family::kFlat) {
    gather(rows, offset + offsetof(Block, d), out.scale);
  } else {
    gather(rows, offset + offsetof(Block, d), out.scale[0]);
    if constexpr (Block::kHasMins) gather(rows, offset + offsetof(Block, dmin), out.scale[1]);
  }
}

// The columns in 16 bytes of each row.
template <class Stored>
IDEM_PORTABLE void pack_columns(const Sources& rows, std::size_t offset, Column<Stored>* out) {
  const Words<4> first(rows, offset);
  const Words<4> second(rows + kLanes, offset);
  IDEM_UNROLL for (int w = 0; w < 4; ++w) {
    const Ints a = first.at[w];
    const Ints b = second.at[w];
    if constexpr (std::is_same_v<Stored, F32>) {
      a.store(out[w].values);
      b.store(out[w].values + kLanes);
    } else if constexpr (std::is_same_v<Stored, F16>) {
      low_shorts(a, b).store(out[2 * w].values);
      low_shorts(a >> 16, b >> 16).store(out[2 * w + 1].values);
    } else {
      ((a & Ints(0xffff)) | b << 16).store(out[2 * w].values);
      (a >> 16 | (b & Ints(0xffff0000))).store(out[2 * w + 1].values);
    }
  }
}

template <class Block>
void pack_panel(const PackJob& job) {
  static_assert(sizeof(Packed<Block>) == kPanelRows * sizeof(Block));
  const int blocks = job.columns / Block::kWeights;
  const std::size_t row_bytes = blocks * sizeof(Block);
  Sources rows;
  // A short panel repeats its last row, whose results are never stored.
  for (int r = 0; r < kPanelRows; ++r) rows[r] = job.from + smaller(r, job.rows - 1) * row_bytes;
  auto* out = reinterpret_cast<Packed<Block>*>(job.panel);

  constexpr int kStep = Block::kFamily == Family::kFloat ? 16 / sizeof(Block) : 1;
  Cursor next_panel(job.from,
                    kPanelRows * row_bytes);  // Hardware follows so many short rows poorly.
  int b = 0;
  for (; b + kStep <= blocks; b += kStep) {
    next_panel.fetch<kStep * sizeof(Packed<Block>)>();
    if constexpr (Block::kFamily == Family::kFloat) {
      pack_columns(rows, b * sizeof(Block), out + b);
    } else {
      pack_block<Block>(rows, b * sizeof(Block), out[b]);
    }
  }
  if constexpr (Block::kFamily == Family::kFloat) {
    for (; b < blocks; ++b) gather(rows, b * sizeof(Block), out[b]);
  }
}

}  // namespace

std::size_t panel_bytes(DataType type, int columns) {
  return with_block(
      type, [&]<class Block>() { return columns / Block::kWeights * sizeof(Packed<Block>); });
}

void pack(const PackJob& job) {
  with_block(job.type, [&]<class Block>() { pack_panel<Block>(job); });
}

}  // namespace idem::cpu::IDEM_ISA

// The inner loops of linear layers. Product<Block>::add adds the partial sums of one chunk of a
// panel to the totals of kTokens tokens. It reads the chunk as it is packed, or as unpack() has
// spread it out, which pays when more tokens follow. It calls ahead.fetch() for each kStep weights.
#pragma once

#include "backend/cpu/kernels/input.h"
#include "backend/cpu/kernels/tile.h"

namespace idem::cpu::IDEM_ISA {

// Adds quads [first, first + kQuads) of a span, times each token's, to sums held as shorts.
template <int kQuads, int kBits, class In, int kTokens>
IDEM_PORTABLE void add_quads(const Span<kBits>& codes, int span, int first, const In* x,
                             Tile<Ints, kTokens>& sums) {
  IDEM_UNROLL for (int q = first; q < first + kQuads; ++q) {
    const Ints weights[] = {codes.quad(q, 0), codes.quad(q, 1)};
    IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
      const Ints quad = Ints::broadcast(x[t].codes + span * kSpan + 4 * q);
      sums.add_shorts(t, dot_byte_pairs(weights[0], quad), dot_byte_pairs(weights[1], quad));
    }
  }
}

template <int kBits>
IDEM_PORTABLE void unpack_span(const Span<kBits>& from, Span<8>& __restrict to) {
  IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
    IDEM_UNROLL for (int q = 0; q < kSpanQuads; ++q) to.words[q][v] = from.quad(q, v);
  }
}

template <class Block>
struct Product;

template <class Block>
  requires(Block::kFamily == Family::kFloat)
struct Product<Block> {
  static constexpr int kMaxTokens = 6;
  static constexpr int kStep = 8;
  static constexpr int kMostPackedTokens = std::is_same_v<Block, F32> ? kMaxPanelTokens : 48;
  using Unpacked = Column<F32>;

  IDEM_PORTABLE static void unpack(const Packed<Block>& from, Unpacked& to) {
    IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) from.get(v).store(to.values + v * kLanes);
  }

  template <int kTokens, class Weights, class Ahead>
  IDEM_PORTABLE static void add(const Weights* columns, int count, const InputOf<Block>* x,
                                Totals* totals, Ahead& ahead) {
    Tile<Floats, kTokens> sums;
    const auto add_column = [&](int i) __attribute__((always_inline)) {
      const Floats weights[] = {columns[i].get(0), columns[i].get(1)};
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        sums.add_products(t, weights, Floats(x[t].values[i]));
      }
    };
    int first = 0;
    for (; first + kStep <= count; first += kStep) {
      ahead.fetch();
      IDEM_UNROLL for (int i = 0; i < kStep; ++i) add_column(first + i);
    }
    for (; first < count; ++first) add_column(first);
    sums.add_to(totals);
  }
};

// A block of eight-bit codes as shorts: the even ones of each quad, and the odd.
struct WideBlock {
  Ints pairs[kSpanQuads][2][kPanelVectors];
  Column<F16> scale;
};

template <class Block>
  requires(Block::kFamily == Family::kFlat)
struct Product<Block> {
  static constexpr int kMaxTokens = 4;
  static constexpr int kMostPackedTokens = kMaxTokens;
  static constexpr int kStep = kSpan;
  static constexpr bool kIsWide = form_of<Block>() == InputForm::kWideFlat;
  using Unpacked = std::conditional_t<kIsWide, WideBlock, FlatBlock<8>>;

  IDEM_PORTABLE static void unpack(const Packed<Block>& from, Unpacked& __restrict to) {
    if constexpr (kIsWide) {
      IDEM_UNROLL for (int q = 0; q < kSpanQuads; ++q) {
        IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          to.pairs[q][0][v] = pair(from, q, 0, v);
          to.pairs[q][1][v] = pair(from, q, 1, v);
        }
      }
    } else {
      unpack_span(from.codes, to.codes);
    }
    to.scale = from.scale;
  }

  template <int kTokens, class Weights, class Ahead>
  IDEM_PORTABLE static void add(const Weights* blocks, int count, const InputOf<Block>* x,
                                Totals* totals, Ahead& ahead) {
    Ints dots[kChunkSpans][kTokens][kPanelVectors];
    for (int b = 0; b < count; ++b) {
      ahead.fetch();
      Tile<Ints, kTokens> block;
      multiply_block(blocks[b], b, x, block);
      block.store(dots[b]);
    }
    Tile<Floats, kTokens> sums;
    for (int b = 0; b < count; ++b) {
      const Floats scales[] = {blocks[b].scale.get(0), blocks[b].scale.get(1)};
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        const auto scaled = [&](int v) {
          return to_floats(kIsWide ? dots[b][t][v] : dot_shorts(each_short(1), dots[b][t][v])) *
                 scales[v];
        };
        sums.add_products(t, {scaled(0), scaled(1)}, Floats(x[t].steps[b]));
      }
    }
    sums.add_to(totals);
  }

 private:
  IDEM_PORTABLE static Ints pair(const WideBlock& block, int q, int odd, int v) {
    return block.pairs[q][odd][v];
  }
  IDEM_PORTABLE static Ints pair(const FlatBlock<8>& block, int q, int odd, int v) {
    return odd == 1 ? odd_bytes(block.codes.quad(q, v)) : even_bytes(block.codes.quad(q, v));
  }

  // The sums are whole lanes if the codes are wide, and otherwise shorts.
  template <class Weights, int kTokens>
  IDEM_PORTABLE static void multiply_block(const Weights& block, int span, const InputOf<Block>* x,
                                           Tile<Ints, kTokens>& dots) {
    if constexpr (kIsWide) {
      IDEM_UNROLL for (int i = 0; i < 2 * kSpanQuads; ++i) {
        const Ints weights[] = {pair(block, i / 2, i % 2, 0), pair(block, i / 2, i % 2, 1)};
        IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
          const std::int16_t* codes = x[t].codes[i % 2] + span * kSpan / 2 + i / 2 * 2;
          dots.add_products(t, weights, Ints::broadcast(codes));
        }
      }
    } else {
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        dots.at[t][0] = dots.at[t][1] = Ints::broadcast(&x[t].starts[Block::kBits - 4][span]);
      }
      add_quads<kSpanQuads>(block.codes, span, 0, x, dots);
    }
  }
};

template <class Block>
  requires(Block::kFamily == Family::kNested)
struct Product<Block> {
  static constexpr int kMaxTokens = 4;
  static constexpr int kMostPackedTokens = kMaxTokens;
  static constexpr int kStep = kSpan;

  struct Unpacked {
    NestedScales<Block> scales;
    Span<8> spans[kChunkSpans];
  };

  IDEM_PORTABLE static void unpack(const Packed<Block>& from, Unpacked& to) {
    from.decode(to.scales);
    for (int s = 0; s < kChunkSpans; ++s) unpack_span(from.spans[s], to.spans[s]);
  }

  template <int kTokens, class Weights, class Ahead>
  IDEM_PORTABLE static void add(const Weights* block, int /*count*/, const InputOf<Block>* x,
                                Totals* totals, Ahead& ahead) {
    if constexpr (std::is_same_v<Weights, Unpacked>) {
      add_spans<kTokens>(block->spans, block->scales, x, totals, ahead);
    } else {
      NestedScales<Block> scales;
      block->decode(scales);
      add_spans<kTokens>(block->spans, scales, x, totals, ahead);
    }
  }

 private:
  template <int kTokens, int kBits, class Ahead>
  IDEM_PORTABLE static void add_spans(const Span<kBits>* spans, const NestedScales<Block>& scales,
                                      const InputOf<Block>* x, Totals* totals, Ahead& ahead) {
    constexpr int kSpanGroups = kSpan / Block::kGroup;
    constexpr int kGroupQuads = Block::kGroup / 4;
    Ints groups[NestedScales<Block>::kGroups][kTokens][kPanelVectors];
#pragma GCC unroll 1
    for (int s = 0; s < kChunkSpans; ++s) {
      ahead.fetch();
      IDEM_UNROLL for (int i = 0; i < kSpanGroups; ++i) {
        const int g = s * kSpanGroups + i;
        Tile<Ints, kTokens> sums;
        IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
          if (!Block::kHasMins) sums.at[t][0] = sums.at[t][1] = Ints::broadcast(&x[t].starts[g]);
        }
        add_quads<kGroupQuads>(spans[s], s, i * kGroupQuads, x, sums);
        sums.store(groups[g]);
      }
    }
    Tile<Ints, kTokens> dots;
    IDEM_UNROLL for (int g = 0; g < NestedScales<Block>::kGroups; ++g) {
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        dots.add(t, dot_shorts(scales.group_scales[g][0], groups[g][t][0]),
                 dot_shorts(scales.group_scales[g][1], groups[g][t][1]));
      }
    }
    Tile<Ints, kTokens> mins;
    IDEM_UNROLL for (int p = 0; p < (Block::kHasMins ? kChunkSpans / 2 : 0); ++p) {
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        mins.add_products(t, scales.group_mins[p], Ints::broadcast(x[t].span_sums + 2 * p));
      }
    }
    IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
      IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        const Floats offset =
            Block::kHasMins ? to_floats(mins.at[t][v]) * scales.negated_min_scale[v] : Floats(0);
        const Floats sum = fused(to_floats(dots.at[t][v]), scales.scale[v], offset);
        totals[t][v] = totals[t][v] + sum * Floats(x[t].step);
      }
    }
  }
};

}  // namespace idem::cpu::IDEM_ISA

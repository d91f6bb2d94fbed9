// The inner loops of linear layers. Product<Block>::add adds the partial sums of one chunk of a
// panel to the totals of kTokens tokens. It reads the chunk as it is packed, or as unpack() has
// spread it out, which pays when more tokens follow.
#pragma once

#include "backend/cpu/kernels/input.h"

namespace idem::cpu::IDEM_ISA {

// Sums for each token and each vector of a panel.
template <class Lanes, int kTokens>
struct Tile {
  Lanes at[kTokens][kPanelVectors];

  IDEM_PORTABLE void clear() {
    IDEM_UNROLL for (auto& token : at) {
      IDEM_UNROLL for (Lanes& sum : token) sum = Lanes(0);
    }
  }
};

using Totals = Floats[kPanelVectors];

// Adds quads [first, first + kQuads) of a span, times each token's, to sums held as shorts.
template <int kQuads, int kBits, class In, int kTokens>
IDEM_PORTABLE void add_quads(const Span<kBits>& codes, int span, int first, const In* x,
                             Tile<Ints, kTokens>& sums) {
  IDEM_UNROLL for (int q = first; q < first + kQuads; ++q) {
    const Ints weights[] = {codes.quad(q, 0), codes.quad(q, 1)};
    IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
      const Ints quad = Ints::broadcast(x[t].codes + span * kSpan + 4 * q);
      IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        sums.at[t][v] = add_shorts(sums.at[t][v], dot_byte_pairs(weights[v], quad));
        pin(sums.at[t][v]);
      }
    }
  }
}

template <int kBits>
IDEM_PORTABLE void unpack_span(const Span<kBits>& from, Span<8>& to) {
  IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
    const Span<kBits> words = from;
    IDEM_UNROLL for (int q = 0; q < kSpanQuads; ++q) to.words[q][v] = words.quad(q, v);
  }
}

template <class Block>
struct Product;

template <class Block>
  requires(Block::kFamily == Family::kFloat)
struct Product<Block> {
  static constexpr int kMaxTokens = 6;
  static constexpr int kStep = 8;  // Weights for each fetch.
  using Unpacked = Column<F32>;

  IDEM_PORTABLE static void unpack(const Packed<Block>& from, Unpacked& to) {
    IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) from.get(v).store(to.values + v * kLanes);
  }

  template <int kTokens, class Weights, class Ahead>
  IDEM_PORTABLE static void add(const Weights* columns, int count, const Input<Family::kFloat>* x,
                                Totals* totals, Ahead& ahead) {
    Tile<Floats, kTokens> sums;
    sums.clear();
    const auto add_column = [&](int i) __attribute__((always_inline)) {
      const Floats weights[] = {columns[i].get(0), columns[i].get(1)};
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          sums.at[t][v] = fused(weights[v], Floats(x[t].values[i]), sums.at[t][v]);
          pin(sums.at[t][v]);
        }
      }
    };
    int first = 0;
    for (; first + kStep <= count; first += kStep) {
      ahead.fetch();
      IDEM_UNROLL for (int i = 0; i < kStep; ++i) add_column(first + i);
    }
    for (; first < count; ++first) add_column(first);
    IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
      IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) totals[t][v] =
          totals[t][v] + sums.at[t][v];
    }
  }
};

template <class Block>
  requires(Block::kFamily == Family::kFlat)
struct Product<Block> {
  static constexpr int kMaxTokens = 4;
  static constexpr int kStep = kSpan;
  using Unpacked = FlatBlock<8>;

  IDEM_PORTABLE static void unpack(const Packed<Block>& from, Unpacked& to) {
    unpack_span(from.codes, to.codes);
    to.scale = from.scale;
  }

  template <int kTokens, class Weights, class Ahead>
  IDEM_PORTABLE static void add(const Weights* blocks, int count, const Input<Family::kFlat>* x,
                                Totals* totals, Ahead& ahead) {
    Tile<Floats, kTokens> sums;
    sums.clear();
    for (int b = 0; b < count; ++b) {
      ahead.fetch();
      const Tile<Ints, kTokens> dots = dots_of<kTokens>(blocks[b].codes, b, x);
      const Floats scales[] = {blocks[b].scale.get(0), blocks[b].scale.get(1)};
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
          sums.at[t][v] =
              fused(to_floats(dots.at[t][v]) * scales[v], Floats(x[t].steps[b]), sums.at[t][v]);
        }
      }
    }
    IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
      IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) totals[t][v] =
          totals[t][v] + sums.at[t][v];
    }
  }

 private:
  template <int kTokens, int kBits>
  IDEM_PORTABLE static Tile<Ints, kTokens> dots_of(const Span<kBits>& codes, int span,
                                                   const Input<Family::kFlat>* x) {
    Tile<Ints, kTokens> dots;
    if constexpr (Block::kBits == 8) {
      dots.clear();
      IDEM_UNROLL for (int q = 0; q < kSpanQuads; ++q) {
        IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
          const Ints quad = Ints::broadcast(x[t].codes + span * kSpan + 4 * q);
          IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
            dots.at[t][v] = dots.at[t][v] + dot_signed_bytes(codes.quad(q, v), quad);
            pin(dots.at[t][v]);
          }
        }
      }
    } else {
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        dots.at[t][0] = dots.at[t][1] = Ints::broadcast(&x[t].starts[Block::kBits - 4][span]);
      }
      add_quads<kSpanQuads>(codes, span, 0, x, dots);
      IDEM_UNROLL for (auto& token : dots.at) {
        IDEM_UNROLL for (Ints& dot : token) dot = dot_shorts(dot, each_short(1));
      }
    }
    return dots;
  }
};

template <class Block>
  requires(Block::kFamily == Family::kNested)
struct Product<Block> {
  static constexpr int kMaxTokens = 4;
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
  IDEM_PORTABLE static void add(const Weights* block, int /*count*/,
                                const Input<Family::kNested>* x, Totals* totals, Ahead& ahead) {
    if constexpr (std::is_same_v<Weights, Unpacked>) {
      add<kTokens>(block->spans, block->scales, x, totals, ahead);
    } else {
      NestedScales<Block> scales;
      block->decode(scales);
      add<kTokens>(block->spans, scales, x, totals, ahead);
    }
  }

 private:
  template <int kTokens, int kBits, class Ahead>
  IDEM_PORTABLE static void add(const Span<kBits>* spans, const NestedScales<Block>& scales,
                                const Input<Family::kNested>* x, Totals* totals, Ahead& ahead) {
    constexpr int kSpanGroups = kSpan / Block::kGroup;
    constexpr int kGroupQuads = Block::kGroup / 4;
    Tile<Ints, kTokens> dots;
    dots.clear();
#pragma GCC unroll 1
    for (int s = 0; s < kChunkSpans; ++s) {
      ahead.fetch();
      IDEM_UNROLL for (int i = 0; i < kSpanGroups; ++i) {
        const int g = s * kSpanGroups + i;
        Tile<Ints, kTokens> sums;
        IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
          sums.at[t][0] = sums.at[t][1] =
              Block::kHasMins ? Ints(0) : Ints::broadcast(&x[t].starts[g]);
        }
        add_quads<kGroupQuads>(spans[s], s, i * kGroupQuads, x, sums);
        IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
          IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
            dots.at[t][v] = dots.at[t][v] + dot_shorts(sums.at[t][v], scales.group_scales[g][v]);
          }
        }
      }
    }
    IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
      IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        Floats offset(0.0F);
        if constexpr (Block::kHasMins) {
          Ints mins(0);
          IDEM_UNROLL for (int p = 0; p < kChunkSpans / 2; ++p) {
            mins =
                mins + dot_shorts(scales.group_mins[p][v], Ints::broadcast(x[t].span_sums + 2 * p));
          }
          offset = to_floats(mins) * scales.negated_min_scale[v];
        }
        const Floats sum = fused(to_floats(dots.at[t][v]), scales.scale[v], offset);
        totals[t][v] = totals[t][v] + sum * Floats(x[t].step);
      }
    }
  }
};

}  // namespace idem::cpu::IDEM_ISA

// The inner loops of linear layers. Product<Block>::add adds the partial sums of one chunk of a
// panel to the totals of kTokens tokens, and calls ahead.fetch() for each kStep weights.
//
// The first pass over a chunk unpacks it in registers. If more tokens follow it keeps what it
// unpacks, in stores that cost next to nothing, and the later passes read that.
#pragma once

#include "backend/cpu/kernels/input.h"
#include "backend/cpu/kernels/tile.h"

namespace idem::cpu::IDEM_ISA {

// The operands of one pass. `weights` are packed or unpacked, and `kept` is written if kKeep.
template <class Block, class Weights, class Unpacked, bool kKeeps>
struct Pass {
  static constexpr bool kKeep = kKeeps;

  const Weights* weights;
  Unpacked* kept;
  int blocks;
  const InputOf<Block>* x;
  Totals* totals;
};

template <bool kKeep, class Lanes>
IDEM_PORTABLE void keep(const Lanes (&weights)[kPanelVectors], void* to) {
  if constexpr (kKeep) {
    IDEM_UNROLL for (int v = 0; v < kPanelVectors; ++v) weights[v].store(static_cast<Lanes*>(to) +
                                                                         v);
  }
}

// Adds quads [first, first + kQuads) of a span, times each token's, to sums held as shorts.
template <int kQuads, bool kKeep, int kBits, class In, int kTokens>
IDEM_PORTABLE void add_quads(const Span<kBits>& codes, Span<8>& kept, int span, int first,
                             const In* x, Tile<Ints, kTokens>& sums) {
  IDEM_UNROLL for (int q = first; q < first + kQuads; ++q) {
    const Ints weights[] = {codes.quad(q, 0), codes.quad(q, 1)};
    keep<kKeep>(weights, kept.words[q]);
    IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
      const Ints quad = Ints::broadcast(x[t].codes + span * kSpan + 4 * q);
      sums.add_shorts(t, dot_byte_pairs(weights[0], quad), dot_byte_pairs(weights[1], quad));
    }
  }
}

template <class Block>
struct Product;

template <class Block>
  requires(Block::kFamily == Family::kFloat)
struct Product<Block> {
  static constexpr int kMaxTokens = 6;
  static constexpr int kStep = 8;
  using Unpacked = Column<F32>;

  template <int kTokens, class Pass, class Ahead>
  IDEM_PORTABLE static void add(Pass pass, Ahead& ahead) {
    Tile<Floats, kTokens> sums;
    const auto add_column = [&](int i) __attribute__((always_inline)) {
      const Floats weights[] = {pass.weights[i].get(0), pass.weights[i].get(1)};
      keep<Pass::kKeep>(weights, pass.kept[i].values);
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        sums.add_products(t, weights, Floats(pass.x[t].values[i]));
      }
    };
    int first = 0;
    for (; first + kStep <= pass.blocks; first += kStep) {
      ahead.fetch();
      IDEM_UNROLL for (int i = 0; i < kStep; ++i) add_column(first + i);
    }
    for (; first < pass.blocks; ++first) add_column(first);
    sums.add_to(pass.totals);
  }
};

// A block of eight-bit codes as shorts: the even ones of each quad, and the odd.
struct WideBlock {
  Ints pairs[kSpanQuads][2][kPanelVectors];
  Column<F16> scale;
};

// The quantised products do all of a chunk's integer work first and set its sums aside, because the
// registers cannot hold a second tile.
template <class Block>
  requires(Block::kFamily == Family::kFlat)
struct Product<Block> {
  static constexpr int kMaxTokens = 4;
  static constexpr int kStep = kSpan;
  static constexpr bool kIsWide = form_of<Block>() == InputForm::kWideFlat;
  using Unpacked = std::conditional_t<kIsWide, WideBlock, FlatBlock<8>>;

  template <int kTokens, class Pass, class Ahead>
  IDEM_PORTABLE static void add(Pass pass, Ahead& ahead) {
    Ints dots[kChunkSpans][kTokens][kPanelVectors];
    for (int b = 0; b < pass.blocks; ++b) {
      ahead.fetch();
      Tile<Ints, kTokens> block;
      multiply_block(pass, b, block);
      block.store(dots[b]);
      if constexpr (Pass::kKeep) pass.kept[b].scale = pass.weights[b].scale;
    }
    Tile<Floats, kTokens> sums;
    for (int b = 0; b < pass.blocks; ++b) {
      const Floats scales[] = {pass.weights[b].scale.get(0), pass.weights[b].scale.get(1)};
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        const auto scaled = [&](int v) {
          const Ints dot = kIsWide ? dots[b][t][v] : dot_shorts(each_short(1), dots[b][t][v]);
          return to_floats(dot) * scales[v];
        };
        sums.add_products(t, {scaled(0), scaled(1)}, Floats(pass.x[t].steps[b]));
      }
    }
    sums.add_to(pass.totals);
  }

 private:
  IDEM_PORTABLE static Ints pair(const WideBlock& block, int q, int odd, int v) {
    return block.pairs[q][odd][v];
  }
  IDEM_PORTABLE static Ints pair(const FlatBlock<8>& block, int q, int odd, int v) {
    return odd == 1 ? odd_bytes(block.codes.quad(q, v)) : even_bytes(block.codes.quad(q, v));
  }

  // The sums are whole lanes if the codes are wide, and otherwise shorts.
  template <class Pass, int kTokens>
  IDEM_PORTABLE static void multiply_block(Pass pass, int b, Tile<Ints, kTokens>& dots) {
    const auto& block = pass.weights[b];
    if constexpr (kIsWide) {
      IDEM_UNROLL for (int i = 0; i < 2 * kSpanQuads; ++i) {
        const int q = i / 2;
        const int odd = i % 2;
        const Ints weights[] = {pair(block, q, odd, 0), pair(block, q, odd, 1)};
        keep<Pass::kKeep>(weights, pass.kept[b].pairs[q][odd]);
        IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
          const std::int16_t* codes = pass.x[t].codes[odd] + b * (kSpan / 2) + 2 * q;
          dots.add_products(t, weights, Ints::broadcast(codes));
        }
      }
    } else {
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        dots.at[t][0] = dots.at[t][1] = Ints::broadcast(&pass.x[t].starts[Block::kBits - 4][b]);
      }
      add_quads<kSpanQuads, Pass::kKeep>(block.codes, pass.kept[b].codes, b, 0, pass.x, dots);
    }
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

  template <int kTokens, class Pass, class Ahead>
  IDEM_PORTABLE static void add(Pass pass, Ahead& ahead) {
    if constexpr (std::is_same_v<decltype(pass.weights), const Packed<Block>*>) {
      pass.weights->decode(pass.kept->scales);
      asm volatile("" : : : "memory");  // Or the compiler holds a second copy on the stack.
    }
    Ints groups[kGroups][kTokens][kPanelVectors];
#pragma GCC unroll 1
    for (int s = 0; s < kChunkSpans; ++s) {
      ahead.fetch();
      IDEM_UNROLL for (int i = 0; i < kSpanGroups; ++i) {
        const int g = s * kSpanGroups + i;
        Tile<Ints, kTokens> sums;
        IDEM_UNROLL for (int t = 0; t < (Block::kHasMins ? 0 : kTokens); ++t) {
          sums.at[t][0] = sums.at[t][1] = Ints::broadcast(&pass.x[t].starts[g]);
        }
        add_quads<kGroupQuads, Pass::kKeep>(pass.weights->spans[s], pass.kept->spans[s], s,
                                            i * kGroupQuads, pass.x, sums);
        sums.store(groups[g]);
      }
    }
    add_scaled<kTokens>(groups, pass.kept->scales, pass.x, pass.totals);
  }

 private:
  static constexpr int kGroups = NestedScales<Block>::kGroups;
  static constexpr int kSpanGroups = kSpan / Block::kGroup;
  static constexpr int kGroupQuads = Block::kGroup / 4;

  template <int kTokens>
  IDEM_PORTABLE static void add_scaled(const Ints (*groups)[kTokens][kPanelVectors],
                                       const NestedScales<Block>& scales, const InputOf<Block>* x,
                                       Totals* totals) {
    Tile<Ints, kTokens> dots;
    IDEM_UNROLL for (int g = 0; g < kGroups; ++g) {
      IDEM_UNROLL for (int t = 0; t < kTokens; ++t) {
        dots.add(t, dot_shorts(scales.group_scales[g][0], groups[g][t][0]),
                 dot_shorts(scales.group_scales[g][1], groups[g][t][1]));
      }
    }
    Tile<Ints, kTokens> mins;
    IDEM_UNROLL for (int p = 0; p < (Block::kHasMins ? kGroups / 2 : 0); ++p) {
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

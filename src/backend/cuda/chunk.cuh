// One warp's partial sums of one chunk, for kM weight tiles against kN input tiles. Each function
// ends by calling emit(m, n, i, partial), where i is an index into the C operand.
#pragma once

#include "backend/cuda/tiles.cuh"

namespace idem::cuda {

using arith::fused;
using arith::kRounder;
using arith::kRounderBits;

// Fills a[step] with this lane's A operands for one span.
template <class Block>
IDEM_DEVICE void unpack(const WeightTile<Block>& tile, int span, std::uint32_t (&a)[2][4]) {
  const int lane = lane_index();
  if constexpr (Block::kBits == 8) {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      const Quad bytes = tile.codes.bytes[span][step][lane];
#pragma unroll
      for (int i = 0; i < 4; ++i) a[step][i] = bytes.words[i];
    }
  } else {
    constexpr int kRest = Block::kBits - 4;
    const Quad nibbles = tile.codes.nibbles[span][lane];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const std::uint32_t word = nibbles.words[i];
      a[0][i] = kCodeShift<Block> == 0 ? word & 0x0f0f0f0f : word << 4 & 0xf0f0f0f0;
      a[1][i] = kCodeShift<Block> == 0 ? word >> 4 & 0x0f0f0f0f : word & 0xf0f0f0f0;
    }
    if constexpr (kRest > 0) {
      constexpr std::uint32_t kMask = 0x01010101U * ((1 << kRest) - 1) << kCodeShift<Block>;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const std::uint32_t rest = tile.codes.rest[span][lane][i * kRest / 8];
        const int left = kCodeShift<Block> - i * kRest % 8;
        a[i / 4][i % 4] |= (left >= 0 ? rest << left : rest >> -left) & kMask;
      }
    }
  }
}

template <class Block>
IDEM_DEVICE float scale_of(std::uint32_t pair, int side) {
  return widen_half(pair >> (16 * side)) * (1.0F / (1 << kCodeShift<Block>));
}

// float(x) * scale, from the bits of kRounder + x. That spares a conversion, which is slow, and
// rounds the same because kRounder * scale is exact for a scale that was a half.
IDEM_DEVICE float scale_rounded(int biased, float scale) {
  return fused(float_from(biased), scale, -kRounder * scale);
}

template <class Block, int kM, int kN>
struct Operands {
  const WeightTile<Block>* weights[kM];
  const InputTile* inputs;
  int input_lane;  // This lane, or one whose input is a real token if this one's is not.
};

template <class Block, int kM, int kN, class Emit>
  requires(Block::kFamily == Family::kFlat)
IDEM_DEVICE void multiply_chunk(const Operands<Block, kM, kN>& x, Emit emit) {
  float sums[kM][kN][4] = {};
#pragma unroll
  for (int span = 0; span < kSpans; ++span) {
    std::uint32_t a[kM][2][4];
    float scales[kM][2][2];
#pragma unroll
    for (int m = 0; m < kM; ++m) {
      unpack(*x.weights[m], span, a[m]);
      const uint2 pairs = x.weights[m]->scales[span][lane_index() / 4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        scales[m][i / 2][i % 2] = scale_of<Block>(i < 2 ? pairs.x : pairs.y, i % 2);
      }
    }
#pragma unroll
    for (int n = 0; n < kN; ++n) {
      const Quad b = x.inputs[n].codes[span][x.input_lane];
      const Quad steps = *reinterpret_cast<const Quad*>(x.inputs[n].steps[span][lane_index() % 4]);
#pragma unroll
      for (int k = 0; k < 2 * kM; ++k) {
        const int step = k / kM;
        const int m = k % kM;
        int dots[4] = {kRounderBits, kRounderBits, kRounderBits, kRounderBits};
        multiply_add(dots, a[m][step], b.words[2 * step], b.words[2 * step + 1]);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          sums[m][n][i] = fused(scale_rounded(dots[i], scales[m][step][i / 2]),
                                float_from(steps.words[2 * step + i % 2]), sums[m][n][i]);
        }
      }
    }
  }
#pragma unroll
  for (int k = 0; k < kM * kN * 4; ++k) {
    emit(k / 4 / kN, k / 4 % kN, k % 4, sums[k / 4 / kN][k / 4 % kN][k % 4]);
  }
}

// The scales of a span's groups, a byte for each group and side.
template <class Block>
IDEM_DEVICE uint2 group_scales_of(const WeightTile<Block>& tile, int span) {
  if constexpr (Block::kGroup == 32) {
    return {tile.group_scales[lane_index() / 4].words[span], 0};
  } else {
    return tile.group_scales[span][lane_index() / 4];
  }
}

// Turns a weight tile's integer sums into partials.
template <class Block>
class NestedScales {
 public:
  IDEM_DEVICE explicit NestedScales(const WeightTile<Block>& tile) {
    const auto pairs = tile.scales[lane_index() / 4];
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      if constexpr (Block::kHasMins) {
        scales_[side] = scale_of<Block>(pairs.x, side);
        min_scales_[side] = -scale_of<Block>(pairs.y, side);
      } else {
        scales_[side] = scale_of<Block>(pairs, side);
      }
    }
  }

  // Element `i` of C. The sum of the mins comes added to kRounderBits.
  IDEM_DEVICE float partial(int dot, int biased_mins, const InputTile& input, int i) const {
    const float offset = Block::kHasMins ? scale_rounded(biased_mins, min_scales_[i / 2]) : 0;
    const uint2 steps = reinterpret_cast<const uint2*>(input.nested.steps)[lane_index() % 4];
    return fused(static_cast<float>(dot), scales_[i / 2], offset) *
           float_from(i % 2 == 0 ? steps.x : steps.y);
  }

 private:
  float scales_[2] = {};
  float min_scales_[2] = {};
};

// Adds each row's mins times each token's sums of codes to `biased`.
IDEM_DEVICE void multiply_mins(uint2 mins, const InputTile& input, int (&biased)[4]) {
  const std::uint32_t sums = input.nested.sums[lane_index() / 4].words[lane_index() % 4];
  const bool meets_high_bytes = lane_index() % 4 < 2;
  int high[4] = {};
  multiply_add(high, meets_high_bytes ? mins.x : 0, meets_high_bytes ? mins.y : 0, sums);
  multiply_add(biased, meets_high_bytes ? 0 : mins.x, meets_high_bytes ? 0 : mins.y, sums);
#pragma unroll
  for (int i = 0; i < 4; ++i) biased[i] += 128 * high[i];
}

template <class Block, int kM, int kN, class Emit>
  requires(Block::kFamily == Family::kNested)
IDEM_DEVICE void multiply_chunk(const Operands<Block, kM, kN>& x, Emit emit) {
  constexpr int kGroups = 64 / Block::kGroup;
  int sums[kM][kN][4] = {};
#pragma unroll
  for (int span = 0; span < kSpans; ++span) {
    std::uint32_t a[kM][2][4];
    int scales[kM][kGroups][2];
#pragma unroll
    for (int m = 0; m < kM; ++m) {
      unpack(*x.weights[m], span, a[m]);
      const uint2 bytes = group_scales_of(*x.weights[m], span);
#pragma unroll
      for (int i = 0; i < 2 * kGroups; ++i) {
        scales[m][i / 2][i % 2] = signed_byte(i < 4 ? bytes.x : bytes.y, i % 4);
      }
    }
#pragma unroll
    for (int n = 0; n < kN; ++n) {
      const Quad b = x.inputs[n].codes[span][x.input_lane];
#pragma unroll
      for (int k = 0; k < kGroups * kM; ++k) {
        const int group = k / kM;
        const int m = k % kM;
        int dots[4] = {};
        if constexpr (Block::kGroup == 32) {
          multiply_add(dots, a[m][group], b.words[2 * group], b.words[2 * group + 1]);
        } else {
          const std::uint32_t* halves = a[m][group / 2] + group % 2 * 2;
          multiply_add(dots, halves[0], halves[1], b.words[group]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[m][n][i] += dots[i] * scales[m][group][i / 2];
      }
    }
  }
#pragma unroll
  for (int m = 0; m < kM; ++m) {
    const NestedScales<Block> scales(*x.weights[m]);
    [[maybe_unused]] uint2 mins;
    if constexpr (Block::kHasMins)
      mins = x.weights[m]->group_mins[lane_index() / 4][lane_index() % 2];
#pragma unroll
    for (int n = 0; n < kN; ++n) {
      int biased_mins[4] = {kRounderBits, kRounderBits, kRounderBits, kRounderBits};
      if constexpr (Block::kHasMins) multiply_mins(mins, x.inputs[n], biased_mins);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        emit(m, n, i, scales.partial(sums[m][n][i], biased_mins[i], x.inputs[n], i));
      }
    }
  }
}

}  // namespace idem::cuda

// What the linear kernels share: one launch serves up to three matrices of one family.
#pragma once

#include "backend/cuda/inputs.h"
#include "backend/cuda/tiles.cuh"

namespace idem::cuda {

struct Target {
  const std::byte* tiles;
  float* out;
  const float* bias;
  int rows;
  int first_block;  // Along the grid's x. Past the grid if this target is not used.
  int type;
  int accumulate;

  template <class Block>
  IDEM_DEVICE const WeightTile<Block>* row_of_tiles(int index, int chunks) const {
    return reinterpret_cast<const WeightTile<Block>*>(tiles) +
           static_cast<std::size_t>(index) * chunks;
  }
};

struct LinearArguments {
  static constexpr int kMaxTargets = 3;

  Target targets[kMaxTargets];
  const std::byte* input;
  int tokens;
  int token_tiles;
  int chunks;
  int blocks;  // Of rows, in all.

  IDEM_DEVICE Target target_of(int block) const {
    return block >= targets[2].first_block   ? targets[2]
           : block >= targets[1].first_block ? targets[1]
                                             : targets[0];
  }
};

// One element of a target's output, which may be past its edge.
class Output {
 public:
  IDEM_DEVICE Output(const Target& target, int tokens, int token, int row)
      : target_(target),
        index_(static_cast<std::size_t>(token) * target.rows + row),
        row_(row),
        real_(token < tokens && row < target.rows) {}

  // What the total is added to. Apart from store(), so that many of these loads can be in flight.
  IDEM_DEVICE float load() const {
    return real_ && target_.accumulate != 0 ? target_.out[index_] : 0;
  }

  // A total is never -0, so adding it to +0 leaves it as it is.
  IDEM_DEVICE void store(float loaded, float total) const {
    if (!real_) return;
    target_.out[index_] = loaded + (target_.bias != nullptr ? total + target_.bias[row_] : total);
  }

 private:
  const Target& target_;
  std::size_t index_;
  int row_;
  bool real_;
};

// Stores a warp's totals for one weight tile against `kN` input tiles.
template <int kN>
IDEM_DEVICE void store_tiles(const Target& target, int tokens, int row_tile, int first_token_tile,
                             const float (&totals)[kN][4]) {
  const auto output = [&](int k) {
    return Output(target, tokens,
                  (first_token_tile + k / 4) * kTileTokens + lane_index() % 4 * 2 + k % 2,
                  row_tile * kTileRows + lane_index() / 4 + k / 2 % 2 * 8);
  };
  float loaded[4 * kN];
#pragma unroll
  for (int k = 0; k < 4 * kN; ++k) loaded[k] = output(k).load();
#pragma unroll
  for (int k = 0; k < 4 * kN; ++k) output(k).store(loaded[k], totals[k / 4][k % 4]);
}

template <class... Blocks>
struct BlockList {
  // Calls visit(Block*) with a null pointer to the block type that stores `type`.
  template <class Visit>
  static IDEM_DEVICE void with(int type, Visit visit) {
    ((type == static_cast<int>(Blocks::kType) ? visit(static_cast<Blocks*>(nullptr)) : void()),
     ...);
  }
};

using FloatBlocks = BlockList<F32, F16, BF16>;
using FlatBlocks = BlockList<Q8_0, Q4_0, Q5_0>;
using NestedBlocks = BlockList<Q4_K, Q6_K>;

// A kernel, and the part of the output that each of its blocks computes.
struct LinearKernel {
  void (*function)(LinearArguments);
  InputForm form;
  int rows;
  int tokens;
  int threads;
  int shared_bytes;
};

LinearKernel narrow_kernel(Family family, int tokens);
LinearKernel wide_kernel(Family family);
LinearKernel hopper_kernel();

}  // namespace idem::cuda

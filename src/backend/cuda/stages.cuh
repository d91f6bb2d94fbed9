// Kernels for many tokens take 128 rows by 128 tokens a block, and copy each chunk of both to
// shared memory ahead of its use.
#pragma once

#include "backend/cuda/projections.cuh"

namespace idem::cuda {

inline constexpr int kStageRowTiles = 8;
inline constexpr int kStageTokenTiles = 16;
inline constexpr int kStageThreads = kStageRowTiles * kLanes;  // A warp copies each row of tiles.

template <class Block>
struct Stage {
  InputTile inputs[kStageTokenTiles];
  WeightTile<Block> weights[kStageRowTiles];
};

// Chunk c goes to stage c % kCount.
template <class Block, int kCount>
class Stages {
 public:
  IDEM_DEVICE Stages(const LinearArguments& a, const Target& target)
      : first_row_tile_(target.row_block() * kStageRowTiles),
        chunks_(a.chunks),
        token_tiles_(a.token_tiles),
        inputs_(reinterpret_cast<const InputTile*>(a.input) + first_token_tile()) {
    const int own = first_row_tile_ + warp_index();
    const int last = (target.rows - 1) / kTileRows;
    weights_ = target.row_of_tiles<Block>(own < last ? own : last, a.chunks);
    prefetch(weights_);
  }

  IDEM_DEVICE int first_row_tile() const { return first_row_tile_; }
  IDEM_DEVICE int first_token_tile() const { return token_block() * kStageTokenTiles; }

  IDEM_DEVICE Stage<Block>& operator[](int chunk) const {
    return reinterpret_cast<Stage<Block>*>(dynamic_shared_memory())[chunk % kCount];
  }

  // Starts this thread's share of the copy, if there is such a chunk.
  IDEM_DEVICE void start(int chunk) const {
    if (chunk >= chunks_) return;
    Stage<Block>& to = (*this)[chunk];
    stage<kLanes>(weights_ + chunk, &to.weights[warp_index()], lane_index());
    stage<kStageThreads, kStageTokenTiles>(inputs_ + chunk * token_tiles_, to.inputs);
  }

 private:
  int first_row_tile_;
  int chunks_;
  int token_tiles_;
  const InputTile* inputs_;
  const WeightTile<Block>* weights_;
};

// `Largest` is the block type with the largest tiles that the kernel takes.
template <class Largest, int kCount>
LinearKernel staged_kernel(void (*function)(LinearArguments), InputForm form) {
  return {function,
          form,
          kStageRowTiles * kTileRows,
          kStageTokenTiles * kTileTokens,
          kStageThreads,
          kCount * static_cast<int>(sizeof(Stage<Largest>))};
}

}  // namespace idem::cuda

// Quantised linear layers for many tokens, bound by arithmetic. A block takes 128 rows by 128
// tokens, and copies the next chunk of both to shared memory while it multiplies this one.
#include "backend/cuda/chunk.cuh"
#include "backend/cuda/projections.cuh"

namespace idem::cuda {
namespace {

// A warp's tiles, and a block's.
constexpr int kM = 2;
constexpr int kN = 8;
constexpr int kRowTiles = 8;
constexpr int kTokenTiles = 16;
constexpr int kThreads = kRowTiles / kM * (kTokenTiles / kN) * kLanes;

template <class Block>
struct Stage {
  InputTile inputs[kTokenTiles];
  WeightTile<Block> weights[kRowTiles];
};

template <class Block>
IDEM_DEVICE void multiply(const LinearArguments& a, const Target& target) {
  auto* stages = reinterpret_cast<Stage<Block>*>(dynamic_shared_memory());
  const int first_row_tile = (static_cast<int>(blockIdx.x) - target.first_block) * kRowTiles;
  const int first_token_tile = static_cast<int>(blockIdx.y) * kTokenTiles;
  const int warp = warp_index();

  static_assert(kThreads == kRowTiles * kLanes, "each warp copies one row of tiles");
  const int last_row_tile = (target.rows - 1) / kTileRows;
  const WeightTile<Block>* weights = target.row_of_tiles<Block>(
      first_row_tile + warp < last_row_tile ? first_row_tile + warp : last_row_tile, a.chunks);
  const InputTile* inputs = reinterpret_cast<const InputTile*>(a.input) + first_token_tile;
  const auto start_chunk = [&](int chunk) {
    Stage<Block>& to = stages[chunk % 2];
    stage<kLanes>(weights + chunk, &to.weights[warp], lane_index());
    stage<kThreads, kTokenTiles>(inputs + chunk * a.token_tiles, to.inputs);
  };
  prefetch(weights);
  wait_for_inputs();
  start_chunk(0);

  const int own_row_tile = warp % (kRowTiles / kM) * kM;
  const int own_token_tile = warp / (kRowTiles / kM) * kN;
  float totals[kM][kN][4] = {};
  for (int chunk = 0; chunk < a.chunks; ++chunk) {
    finish_copies();
    __syncthreads();
    if (chunk + 1 < a.chunks) start_chunk(chunk + 1);
    const Stage<Block>& from = stages[chunk % 2];
    multiply_chunk(
        Operands<Block, kM, kN>{{&from.weights[own_row_tile], &from.weights[own_row_tile + 1]},
                                &from.inputs[own_token_tile],
                                lane_index()},
        [&](int m, int n, int i, float partial) { totals[m][n][i] += partial; });
  }

#pragma unroll
  for (int m = 0; m < kM; ++m) {
    store_tiles(target, a.tokens, first_row_tile + own_row_tile + m,
                first_token_tile + own_token_tile, totals[m]);
  }
}

template <class Blocks>
__global__ void __launch_bounds__(kThreads, 1) kernel(LinearArguments a) {
  const Target target = a.target_of(static_cast<int>(blockIdx.x));
  Blocks::with(target.type, [&]<class Block>(Block*) { multiply<Block>(a, target); });
}

}  // namespace

LinearKernel wide_kernel(Family family) {
  const bool flat = family == Family::kFlat;
  return {flat ? kernel<FlatBlocks> : kernel<NestedBlocks>, kRowTiles * kTileRows,
          kTokenTiles * kTileTokens, kThreads,
          2 * static_cast<int>(flat ? sizeof(Stage<Q8_0>) : sizeof(Stage<Q6_K>))};
}

}  // namespace idem::cuda

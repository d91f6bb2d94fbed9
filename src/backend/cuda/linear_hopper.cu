// Nested formats for many tokens on Hopper. A code times its group's scale fits two planes of
// bytes, so the tensor cores can run a whole chunk unattended. A block's two warpgroups are half a
// chunk out of step: one multiplies while the other turns its sums into floats.
#include "backend/cuda/chunk.cuh"
#include "backend/cuda/stages.cuh"
#include "backend/cuda/warpgroup.cuh"

namespace idem::cuda {
namespace {

constexpr int kStages = 3;
constexpr int kN = kStageTokenTiles;

using Sums = int[kN][4];

template <class Block>
inline constexpr int kHighPlane = Block::kType == DataType::kQ4_K ? 8 : 256;

// Splits four codes times `scale` into kHighPlane * high + low.
template <class Block>
IDEM_DEVICE void split(std::uint32_t codes, int scale, std::uint32_t& high, std::uint32_t& low) {
  if constexpr (kHighPlane<Block> == 8) {
    high = codes * (scale >> 3);  // At most 15 * 7 a byte, so nothing carries.
    low = codes * (scale & 7);
  } else {
    // Two products a multiplication, in 16 bits each. Codes, products and planes are all offset to
    // be positive, so nothing borrows.
    constexpr std::uint32_t kSigns = 0x80808080;
    const std::uint32_t offset = (0x8080U - 128 * scale) * 0x10001;
    const std::uint32_t first = __byte_perm(codes ^ kSigns, 0, 0x4140) * scale + offset;
    const std::uint32_t second = __byte_perm(codes ^ kSigns, 0, 0x4342) * scale + offset;
    high = __byte_perm(first, second, 0x7531) ^ kSigns;
    low = __byte_perm(first, second, 0x6420) ^ kSigns;
  }
}

// Leaves the last step's products running.
template <class Block>
IDEM_DEVICE void start_products(const WeightTile<Block>& tile, const InputTile* inputs, Sums& high,
                                Sums& low) {
#pragma unroll
  for (int span = 0; span < kSpans; ++span) {
    std::uint32_t codes[2][4];
    unpack(tile, span, codes);
    const auto scales = tile.group_scales[lane_index() / 4][span];
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      std::uint32_t high_plane[4];
      std::uint32_t low_plane[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int scale = scales[(32 * step + i / 2 * 16) / Block::kGroup * 2 + i % 2];
        split<Block>(codes[step][i], scale, high_plane[i], low_plane[i]);
      }
      const int k = 2 * span + step;
      if (k == 0) meet();  // The other warpgroup is about to free the tensor cores.
      open_products();
      start_product(high, high_plane, inputs->columns[2 * k], sizeof(InputTile), k > 0);
      start_product(low, low_plane, inputs->columns[2 * k], sizeof(InputTile), k > 0);
      close_products();
      wait_for_products<1>();  // Which frees the registers of the step before.
    }
  }
}

template <class Block>
IDEM_DEVICE void add_partials(const WeightTile<Block>& tile, const InputTile* inputs,
                              const Sums& high, const Sums& low, float (&totals)[kN][4]) {
  const NestedScales<Block> scales(tile);
  const int t = lane_index() % 4;
  [[maybe_unused]] Quad mins;  // Groups 0-3 of each side, and then groups 4-7.
  if constexpr (Block::kHasMins) {
    mins = *reinterpret_cast<const Quad*>(tile.group_mins[lane_index() / 4]);
  }
#pragma unroll
  for (int n = 0; n < kN; ++n) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      int biased_mins = kRounderBits;
      if constexpr (Block::kHasMins) {
        const Quad sums = inputs[n].nested.sums[2 * t + i % 2];
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const auto bytes = static_cast<int>(mins.words[2 * half + i / 2]);
          biased_mins = __dp2a_lo(static_cast<int>(sums.words[2 * half]), bytes, biased_mins);
          biased_mins = __dp2a_hi(static_cast<int>(sums.words[2 * half + 1]), bytes, biased_mins);
        }
      }
      totals[n][i] +=
          scales.partial(high[n][i] * kHighPlane<Block> + low[n][i], biased_mins, inputs[n], i);
    }
  }
}

template <class Block>
IDEM_DEVICE void multiply(const LinearArguments& a, const Target& target) {
  const Stages<Block, kStages> stages(a, target);
  const bool leads = warp_index() < kStageRowTiles / 2;
  wait_for_inputs();
  stages.start(0);
  finish_copies();
  publish_copies();
  stages.start(1);
  meet();
  if (!leads) meet();

  Sums high = {};
  Sums low = {};
  float totals[kN][4] = {};
  for (int chunk = 0; chunk < a.chunks; ++chunk) {
    const Stage<Block>& from = stages[chunk];
    const WeightTile<Block>& tile = from.weights[warp_index()];
    start_products(tile, from.inputs, high, low);
    finish_copies();
    publish_copies();
    meet();
    stages.start(chunk + 2);
    wait_for_products<0>();
    collect(high);
    collect(low);
    add_partials(tile, from.inputs, high, low, totals);
  }
  if (leads) meet();
  store_tiles(target, a.tokens, stages.first_row_tile() + warp_index(), stages.first_token_tile(),
              totals);
}

__global__ void __launch_bounds__(kStageThreads, 1) hopper(LinearArguments a) {
  const Target target = a.own_target();
  with_one_of(HopperBlocks{}, target.type,
              [&]<class Block>(Block*) { multiply<Block>(a, target); });
}

}  // namespace

LinearKernel hopper_kernel() {
  return staged_kernel<Q6_K, kStages>(hopper, InputForm::kWarpgroup);
}

}  // namespace idem::cuda

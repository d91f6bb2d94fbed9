// Repacks a matrix into tiles, one warp a tile.
#include "backend/cuda/tiles.cuh"
#include "backend/cuda/weights.h"

namespace idem::cuda {
namespace {

struct PackArguments {
  const std::byte* stored;
  std::byte* tiles;
  int rows;
  int columns;
};

// The part of the stored matrix that one tile covers.
template <class Block>
struct Window {
  PackArguments matrix;
  int first_row;
  int first_column;

  // What `read` gives for the block that holds this weight, or zero past the matrix's edge.
  template <class Read>
  IDEM_DEVICE std::uint32_t at(int row, int column, Read read) const {
    row += first_row;
    column += first_column;
    if (row >= matrix.rows || column >= matrix.columns) return 0;
    const std::size_t index = static_cast<std::size_t>(row) * matrix.columns + column;
    return read(reinterpret_cast<const Block*>(matrix.stored)[index / Block::kWeights]);
  }

  // Word `i` of this lane's A operand for the step that starts at `column`.
  IDEM_DEVICE std::uint32_t operand(int column, int i) const {
    const int first = column + i / 2 * 16 + lane_index() % 4 * 4;
    return at(lane_index() / 4 + i % 2 * 8, first, [&](const Block& block) {
      const auto code = [&](int k) {
        return block.code((first + k) % Block::kWeights) * (1 << kCodeShift<Block>);
      };
      return pack_bytes(code(0), code(1), code(2), code(3));
    });
  }

  template <class Read>
  IDEM_DEVICE std::uint32_t half_pair(int column, Read read) const {
    return at(lane_index() / 4, column, read) | at(lane_index() / 4 + 8, column, read) << 16;
  }

  // The scales of groups `first` and `first + 1`, for both sides.
  IDEM_DEVICE std::uint32_t group_scales(int first) const {
    const auto scale = [&](int i) {
      return at(lane_index() / 4 + i % 2 * 8, 0,
                [&](const Block& block) { return block.group_scale(first + i / 2); });
    };
    return pack_bytes(scale(0), scale(1), scale(2), scale(3));
  }
};

template <class Block>
IDEM_DEVICE void pack_codes(const Window<Block>& window, Codes<Block::kBits>& codes) {
  constexpr int kRest = Block::kBits - 4;
  constexpr int kTop = kCodeShift<Block> == 0 ? 0 : 4;
  const int lane = lane_index();
  for (int span = 0; span < kSpans; ++span) {
    Quad nibbles{};
    std::uint32_t rest[2] = {};
    for (int step = 0; step < 2; ++step) {
      for (int i = 0; i < 4; ++i) {
        const std::uint32_t word = window.operand(64 * span + 32 * step, i);
        if constexpr (Block::kBits == 8) {
          codes.bytes[span][step][lane].words[i] = word;
        } else {
          nibbles.words[i] |= (word >> kTop & 0x0f0f0f0f) << (4 * step);
          const int bit = (4 * step + i) * kRest;
          rest[bit / 8] |= (word & 0x0f0f0f0f) >> kCodeShift<Block> << (bit % 8);
        }
      }
    }
    if constexpr (Block::kBits < 8) codes.nibbles[span][lane] = nibbles;
    if constexpr (kRest == 1 || kRest == 2) {
      for (int i = 0; i < kRest; ++i) codes.rest[span][lane][i] = rest[i];
    }
  }
}

template <class Block>
IDEM_DEVICE void pack_scales(const Window<Block>& window, WeightTile<Block>& tile) {
  const int g = lane_index() / 4;
  const int t = lane_index() % 4;
  const auto scale = [](const Block& block) { return block.d.bits(); };
  if constexpr (Block::kFamily == Family::kFlat) {
    tile.scales[t][g] = {window.half_pair(64 * t, scale), window.half_pair(64 * t + 32, scale)};
  } else if constexpr (Block::kHasMins) {
    const auto mins = [&](const Block& b) {
      const int first = 4 * t;
      return pack_bytes(b.group_min(first), b.group_min(first + 1), b.group_min(first + 2),
                        b.group_min(first + 3));
    };
    const auto min_scale = [](const Block& block) { return block.dmin.bits(); };
    tile.group_scales[g].words[t] = window.group_scales(2 * t);
    if (t < 2) tile.group_mins[g][t] = {window.at(g, 0, mins), window.at(g + 8, 0, mins)};
    if (t == 0) tile.scales[g] = {window.half_pair(0, scale), window.half_pair(0, min_scale)};
  } else {
    tile.group_scales[t][g] = {window.group_scales(4 * t), window.group_scales(4 * t + 2)};
    if (t == 0) tile.scales[g] = window.half_pair(0, scale);
  }
}

template <class Block>
IDEM_DEVICE void pack_floats(const Window<Block>& window, WeightTile<Block>& tile) {
  using Bits = std::conditional_t<sizeof(Block) == 2, std::uint16_t, std::uint32_t>;
  constexpr int kPerQuad = WeightTile<Block>::kPerQuad;
  for (int q = 0; q < kChunk / kPerQuad; ++q) {
    Quad quad{};
#pragma unroll
    for (int i = 0; i < kPerQuad; ++i) {
      const std::uint32_t bits = window.at(lane_index(), q * kPerQuad + i, bit_cast<Bits, Block>);
      quad.words[i * sizeof(Block) / 4] |= bits << (i * sizeof(Block) % 4 * 8);
    }
    tile.quads[q][lane_index()] = quad;
  }
}

template <class Block>
__global__ void pack_kernel(PackArguments a) {
  using Tile = WeightTile<Block>;
  wait_for_inputs();
  const Window<Block> window{a, static_cast<int>(blockIdx.x) * Tile::kRows,
                             static_cast<int>(blockIdx.y) * kChunk};
  Tile& tile = reinterpret_cast<Tile*>(a.tiles)[blockIdx.x * gridDim.y + blockIdx.y];
  if constexpr (Block::kFamily == Family::kFloat) {
    pack_floats(window, tile);
  } else {
    pack_codes(window, tile.codes);
    pack_scales(window, tile);
  }
}

template <class Block>
Grid tiles_of(const DeviceWeights& matrix) {
  return {ceil_div(matrix.rows, WeightTile<Block>::kRows), ceil_div(matrix.columns, kChunk)};
}

}  // namespace

std::size_t packed_bytes(const DeviceWeights& stored) {
  return with_block(stored.type, [&]<class Block>() {
    const Grid tiles = tiles_of<Block>(stored);
    return sizeof(WeightTile<Block>) * tiles.x * tiles.y;
  });
}

void pack(Stream& stream, const DeviceWeights& stored, std::byte* tiles) {
  with_block(stored.type, [&]<class Block>() {
    stream.launch(pack_kernel<Block>, {tiles_of<Block>(stored), kLanes},
                  PackArguments{stored.memory.get(), tiles, stored.rows, stored.columns});
  });
}

}  // namespace idem::cuda

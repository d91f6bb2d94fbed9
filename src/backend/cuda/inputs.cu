// A block takes eight chunks of one token, a warp for each.
#include "backend/cuda/inputs.h"
#include "backend/cuda/tiles.cuh"

namespace idem::cuda {
namespace {

constexpr int kThreads = arith::kSumLanes;
constexpr int kWarps = kThreads / kLanes;

struct InputArguments {
  const float* x;
  const float* norm;
  const float* gate;
  std::byte* out;
  int width;
  int chunks;
  int token_tiles;
  float epsilon;
};

IDEM_DEVICE float sum_of_squares(const float* x, int width) {
  __shared__ float shared_chains[kThreads];
  constexpr int kInFlight = 16;
  float chain = 0;
  for (int first = thread_index(); first < width; first += kInFlight * kThreads) {
    float values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      values[i] = first + i * kThreads < width ? x[first + i * kThreads] : 0;
    }
#pragma unroll
    for (const float value : values) chain = arith::fused(value, value, chain);
  }
  shared_chains[thread_index()] = chain;
  __syncthreads();
  float chains[kWarps];
#pragma unroll
  for (int i = 0; i < kWarps; ++i) chains[i] = shared_chains[i * kLanes + lane_index()];
  return sum_chains(chains);
}

// Where value `i` of a lane's eight is in its chunk. They are one step's b0 and b1.
IDEM_DEVICE int column_of(int i) {
  return lane_index() / 4 * 32 + lane_index() % 4 * 4 + i / 4 * 16 + i % 4;
}

// Zero past the end of the row. Rows of quantised layers are whole blocks, and so are aligned.
template <bool kAligned>
IDEM_DEVICE void load_values(const float* row, int first, int width, float (&values)[8]) {
#pragma unroll
  for (int i = 0; i < 8; i += kAligned ? 4 : 1) {
    const int column = first + column_of(i);
    if constexpr (kAligned) {
      const Quad quad = column < width ? *reinterpret_cast<const Quad*>(row + column) : Quad{};
#pragma unroll
      for (int k = 0; k < 4; ++k) values[i + k] = float_from(quad.words[k]);
    } else {
      values[i] = column < width ? row[column] : 0;
    }
  }
}

template <InputForm kForm>
IDEM_DEVICE void quantise(const float (&values)[8], int token, InputTile& tile) {
  const int group = lane_index() / 4;
  const int t = lane_index() % 4;
  const arith::Quantiser quantiser(largest_magnitude<(kForm == InputForm::kFlat ? 4 : 32)>(values),
                                   arith::kActivationLimit);
  int codes[8];
  std::uint32_t sum = 0;  // Unsigned, since the codes of a spoilt block are garbage.
#pragma unroll
  for (int i = 0; i < 8; ++i) sum += codes[i] = quantiser.code(values[i]);
  const uint2 words{pack_bytes(codes[0], codes[1], codes[2], codes[3]),
                    pack_bytes(codes[4], codes[5], codes[6], codes[7])};
  if constexpr (kForm == InputForm::kWarpgroup) {
    tile.columns[2 * group][token].words[t] = words.x;
    tile.columns[2 * group + 1][token].words[t] = words.y;
  } else {
    reinterpret_cast<uint2*>(&tile.codes[group / 2][4 * token + t])[group % 2] = words;
  }
  if constexpr (kForm == InputForm::kFlat) {
    if (t == 0) tile.steps[group / 2][token / 2][group % 2][token % 2] = quantiser.step;
  } else {
    sum = sum_across<4>(sum);
    Quad* sums = &tile.nested.sums[token];
    if constexpr (kForm == InputForm::kWarpgroup) {
      if (t == 0) reinterpret_cast<std::uint16_t*>(sums)[group] = sum;
    } else if (t < 2) {
      reinterpret_cast<std::uint8_t*>(sums)[8 * t + group] = t == 0 ? sum >> 7 : sum & 127;
    }
    if (lane_index() == 0) tile.nested.steps[token] = quantiser.step;
  }
}

template <InputForm kForm>
__global__ void __launch_bounds__(kThreads) input_kernel(InputArguments a) {
  constexpr bool kAligned = kForm != InputForm::kFloat;
  const int token = static_cast<int>(blockIdx.x);
  const int chunk = static_cast<int>(blockIdx.y) * kWarps + warp_index();
  const std::size_t row = static_cast<std::size_t>(token) * a.width;
  float values[8];
  float factors[8];
  if (a.norm != nullptr) load_values<kAligned>(a.norm, chunk * kChunk, a.width, factors);
  wait_for_inputs();
  load_values<kAligned>(a.x + row, chunk * kChunk, a.width, values);
  if (a.norm != nullptr) {
    const float inverse =
        arith::inverse_rms(sum_of_squares(a.x + row, a.width), a.width, a.epsilon);
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = values[i] * inverse * factors[i];
  } else if (a.gate != nullptr) {
    load_values<kAligned>(a.gate + row, chunk * kChunk, a.width, factors);
#pragma unroll
    for (int i = 0; i < 8; ++i) values[i] = arith::silu(factors[i]) * values[i];
  }
  if (chunk >= a.chunks) return;
  if constexpr (kForm == InputForm::kFloat) {
    float* out = reinterpret_cast<float*>(a.out) +
                 (static_cast<std::size_t>(token) * a.chunks + chunk) * kChunk;
#pragma unroll
    for (int i = 0; i < 8; ++i) out[column_of(i)] = values[i];
  } else {
    auto* tiles = reinterpret_cast<InputTile*>(a.out) + chunk * a.token_tiles;
    quantise<kForm>(values, token % kTileTokens, tiles[token / kTileTokens]);
  }
}

}  // namespace

PreparedInput prepare_input(Stream& stream, Scratch& scratch, const LinearInput& input,
                            InputForm form, int padding) {
  const int chunks = ceil_div(input.x.width, kChunk);
  const int padded = round_up(input.x.count, padding);
  const int token_tiles = ceil_div(padded, kTileTokens);
  const std::size_t chunk_bytes =
      form == InputForm::kFloat ? sizeof(float) * kChunk * padded : sizeof(InputTile) * token_tiles;
  auto* out = scratch.reserve<std::byte>(chunk_bytes * chunks);
  constexpr std::array kKernels{input_kernel<InputForm::kFloat>, input_kernel<InputForm::kFlat>,
                                input_kernel<InputForm::kNested>,
                                input_kernel<InputForm::kWarpgroup>};
  stream.launch(kKernels[static_cast<int>(form)],
                {{input.x.count, ceil_div(chunks, kWarps)}, kThreads},
                InputArguments{input.x.data, input.norm, input.gate, out, input.x.width, chunks,
                               token_tiles, input.epsilon});
  return {out, input.x.count, token_tiles, chunks};
}

}  // namespace idem::cuda

// Summarises logits on the device. A block reduces 4,096 logits, or 64 summaries, to one summary.
#include "backend/arithmetic/hash.h"
#include "backend/cuda/ops.h"
#include "backend/cuda/warp.cuh"

namespace idem::cuda {
namespace {

constexpr int kTop = LogitsSummary::kTop;
constexpr int kThreads = 256;
constexpr int kPerThread = 16;
constexpr int kPerBlock = kThreads * kPerThread;

// A candidate as one number that is larger if it ranks earlier. Zero is no candidate.
using Rank = std::uint64_t;

// -0 ties with +0, so its sign rides in the last bit.
IDEM_PORTABLE Rank rank_of(Token token, float logit) {
  const std::uint32_t bits = bits_of(logit + 0.0F);
  const std::uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return Rank{ordered} << 32 | ~static_cast<std::uint32_t>(token) << 1 | bits_of(logit) >> 31;
}

Candidate candidate_of(Rank rank) {
  const auto ordered = static_cast<std::uint32_t>(rank >> 32);
  const auto low = static_cast<std::uint32_t>(rank);
  const std::uint32_t magnitude = (ordered >> 31 != 0 ? ordered : ~ordered) & 0x7fffffff;
  return {static_cast<Token>(~low >> 1), float_from(magnitude | low << 31)};
}

struct Summary {
  std::uint64_t hash;
  std::uint64_t not_finite;
  Rank top[kTop];
};

struct SummaryArguments {
  const StepRow* rows;
  const int* outputs;
  const void* source;
  Summary* out;
  std::size_t width;  // Logits or summaries in a row.
};

IDEM_DEVICE int count_above(const Rank* ranks, int count, Rank rank) {
  int above = 0;
#pragma unroll 8
  for (int i = 0; i < count; ++i) above += ranks[i] > rank ? 1 : 0;
  return above;
}

// Only the kTop threads with the best candidates can hold any of the best kTop, and nothing below
// the last of those threads' best can be among them. That leaves few to rank.
IDEM_DEVICE void reduce(const Rank (&ranks)[kPerThread], std::uint64_t hash,
                        std::uint64_t not_finite, Summary& out) {
  __shared__ Rank bests[kThreads];
  __shared__ Rank survivors[kTop * kPerThread];
  __shared__ std::uint64_t warp_sums[kThreads / kLanes][2];
  __shared__ Rank bar;
  __shared__ int count;
  const int thread = thread_index();
  Rank best = 0;
#pragma unroll
  for (const Rank rank : ranks) best = rank > best ? rank : best;
  bests[thread] = best;
  hash = sum_across<kLanes>(hash);
  not_finite = sum_across<kLanes>(not_finite);
  if (lane_index() == 0) {
    warp_sums[warp_index()][0] = hash;
    warp_sums[warp_index()][1] = not_finite;
  }
  if (thread == 0) {
    bar = 1;
    count = 0;
  }
  __syncthreads();
  if (best != 0 && count_above(bests, kThreads, best) == kTop - 1) bar = best;
  __syncthreads();
#pragma unroll
  for (const Rank rank : ranks) {
    if (rank >= bar) survivors[atomicAdd(&count, 1)] = rank;
  }
  __syncthreads();
  for (int i = thread; i < count; i += kThreads) {
    const int place = count_above(survivors, count, survivors[i]);
    if (place < kTop) out.top[place] = survivors[i];
  }
  if (thread >= count && thread < kTop) out.top[thread] = 0;
  if (thread < 2) {
    std::uint64_t sum = 0;
    for (const auto& sums : warp_sums) sum += sums[thread];
    (thread == 0 ? out.hash : out.not_finite) = sum;
  }
}

IDEM_DEVICE std::size_t item_index(int i) {
  return blockIdx.y * kPerBlock + i * kThreads + threadIdx.x;
}

__global__ void __launch_bounds__(kThreads) logits_kernel(SummaryArguments a) {
  const int position = a.rows[a.outputs[blockIdx.x]].position;
  const float* logits = static_cast<const float*>(a.source) + blockIdx.x * a.width;
  wait_for_inputs();
  float values[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    values[i] = item_index(i) < a.width ? logits[item_index(i)] : 0;
  }
  Rank ranks[kPerThread] = {};
  std::uint64_t hash = 0;
  std::uint64_t not_finite = 0;
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (item_index(i) >= a.width) continue;
    const auto id = static_cast<Token>(item_index(i));
    ranks[i] = rank_of(id, values[i]);
    hash += hash_term(position, id, values[i]);
    not_finite += arith::magnitude_bits(values[i]) >= 0x7f800000 ? 1 : 0;
  }
  reduce(ranks, hash, not_finite, a.out[blockIdx.x * gridDim.y + blockIdx.y]);
}

__global__ void __launch_bounds__(kThreads) summaries_kernel(SummaryArguments a) {
  const Summary* summaries = static_cast<const Summary*>(a.source) + blockIdx.x * a.width;
  wait_for_inputs();
  Rank ranks[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    // Each summary is skewed, or the same few threads would hold all the leaders.
    const std::size_t index = item_index(i) / kTop;
    ranks[i] = index < a.width ? summaries[index].top[(threadIdx.x + 4 * i) % kTop] : 0;
  }
  const std::size_t own = blockIdx.y * (kPerBlock / kTop) + threadIdx.x;
  const bool has_own = thread_index() < kPerBlock / kTop && own < a.width;
  reduce(ranks, has_own ? summaries[own].hash : 0, has_own ? summaries[own].not_finite : 0,
         a.out[blockIdx.x * gridDim.y + blockIdx.y]);
}

}  // namespace

std::vector<LogitsSummary> summarise(Context& context, Rows logits) {
  std::vector<Summary> summaries(logits.count);
  int blocks = ceil_div(logits.width, kPerBlock);
  // Each round has at most half the summaries of the one before, so twice the first is room enough.
  SummaryArguments a{context.step.rows, context.step.outputs, logits.data,
                     context.scratch.reserve<Summary>(2 * summaries.size() * blocks),
                     static_cast<std::size_t>(logits.width)};
  if (logits.count > 0) {
    context.stream.launch(logits_kernel, {{logits.count, blocks}, kThreads}, a);
    while (blocks > 1) {
      a.source = a.out;
      a.out += summaries.size() * blocks;
      a.width = blocks;
      blocks = ceil_div(blocks, kPerBlock / kTop);
      context.stream.launch(summaries_kernel, {{logits.count, blocks}, kThreads}, a);
    }
  }
  context.stream.download(a.out, std::as_writable_bytes(std::span(summaries)));

  std::vector<LogitsSummary> results;
  for (const Summary& summary : summaries) {
    LogitsSummary& result = results.emplace_back();
    result.finite = summary.not_finite == 0;
    if (!result.finite) continue;
    result.hash = summary.hash;
    for (const Rank rank : summary.top) {
      if (rank != 0) result.top.push_back(candidate_of(rank));
    }
  }
  return results;
}

}  // namespace idem::cuda

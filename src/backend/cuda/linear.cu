// Chooses the kernel for each family of weights that a linear op uses.
#include <algorithm>
#include <climits>

#include "backend/cuda/ops.h"
#include "backend/cuda/projections.cuh"

namespace idem::cuda {
namespace {

const DeviceWeights& weights_of(const Projection& projection) {
  return *static_cast<const DeviceWeights*>(projection.weights);
}

LinearKernel choose_kernel(const Limits& limits, Family family,
                           std::span<const Projection> projections, int tokens) {
  int rows = 0;
  bool suits_hopper = limits.capability == 90;
  for (const Projection& projection : projections) {
    rows += projection.out.width;
    suits_hopper &= std::ranges::count(HopperBlocks::kTypes, weights_of(projection).type) > 0;
  }
  const LinearKernel narrow = narrow_kernel(family, tokens);
  if (family == Family::kFloat || tokens <= narrow.tokens) return narrow;
  const LinearKernel wide = suits_hopper ? hopper_kernel() : wide_kernel(family);
  if (wide.shared_bytes > limits.shared_bytes) return narrow;
  if (tokens > wide.tokens) return wide;
  // The wide kernel is the faster by about this much, but may leave much of the GPU idle.
  constexpr int kAdvantage = 3;
  const int blocks = ceil_div(rows, wide.rows);
  const auto wide_cost =
      static_cast<std::int64_t>(round_up(blocks, limits.multiprocessors)) * wide.rows * wide.tokens;
  const auto narrow_cost = std::int64_t{kAdvantage} * rows * round_up(tokens, narrow.tokens);
  return wide_cost < narrow_cost ? wide : narrow;
}

void project(Context& context, const LinearInput& input, Family family,
             std::span<const Projection> projections) {
  const LinearKernel kernel =
      choose_kernel(context.stream.limits(), family, projections, input.x.count);
  const PreparedInput prepared =
      prepare_input(context.stream, context.scratch, input, kernel.form, kernel.tokens);

  LinearArguments a{.input = prepared.data,
                    .tokens = prepared.tokens,
                    .token_tiles = prepared.token_tiles,
                    .chunks = prepared.chunks};
  for (Target& target : a.targets) target.first_block = INT_MAX;
  Target* target = a.targets;
  for (const Projection& projection : projections) {
    const DeviceWeights& weights = weights_of(projection);
    *target++ = {
        weights.memory.get(), projection.out.data, projection.bias,      weights.rows, a.blocks,
        weights.global_scale, weights.type,        projection.accumulate};
    a.blocks += ceil_div(weights.rows, kernel.rows);
  }
  const Grid grid{ceil_div(a.tokens, kernel.tokens), a.blocks};
  context.stream.launch(kernel.function, {grid, kernel.threads, kernel.shared_bytes}, a);
}

}  // namespace

void linear(Context& context, const LinearInput& input, std::span<const Projection> projections) {
  if (input.x.count == 0) return;
  for (const Family family : {Family::kFloat, Family::kFlat, Family::kNested}) {
    std::array<Projection, LinearArguments::kMaxTargets> members;
    std::size_t count = 0;
    for (const Projection& projection : projections) {
      if (family_of(weights_of(projection).type) == family) members.at(count++) = projection;
    }
    if (count > 0) project(context, input, family, std::span(members).first(count));
  }
}

}  // namespace idem::cuda

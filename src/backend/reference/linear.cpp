#include <algorithm>
#include <vector>

#include "backend/reference/reduce.h"
#include "backend/reference/reference.h"

namespace idem {
namespace reference {
namespace {

using arith::fused;
using arith::kChunk;

std::vector<float> input_row(const LinearInput& input, int row) {
  const int width = input.x.width;
  std::vector<float> x(input.x.row(row), input.x.row(row) + width);
  if (input.norm != nullptr) {
    const float inverse = arith::inverse_rms(sum_of_squares(x), width, input.epsilon);
    for (int i = 0; i < width; ++i) x[i] = x[i] * inverse * input.norm[i];
  }
  if (input.gate != nullptr) {
    const float* gate = input.gate + static_cast<std::size_t>(row) * width;
    for (int i = 0; i < width; ++i) x[i] = arith::silu(gate[i]) * x[i];
  }
  return x;
}

// One row of input, quantised in blocks as long as the weights'.
struct Activations {
  std::vector<float> values;
  std::vector<std::int16_t> codes;
  std::vector<float> steps;

  Activations(std::vector<float> x, int block) : values(std::move(x)), codes(values.size()) {
    for (std::size_t i = 0; block > 1 && i < values.size(); i += block) {
      const std::span part(&values[i], block);
      steps.push_back(quantise(part, largest_magnitude(part), arith::kActivationLimit, &codes[i]));
    }
  }
};

// Each of the next three is the partial sum of the chunk of columns [first, last).

template <class Block>
  requires(Block::kFamily == Family::kFloat)
float partial(const Block* row, const Activations& x, int first, int last) {
  float sum = 0;
  for (int i = first; i < last; ++i) sum = fused(row[i].value(), x.values[i], sum);
  return sum;
}

template <class Block>
  requires(Block::kFamily == Family::kFlat)
float partial(const Block* row, const Activations& x, int first, int last) {
  float sum = 0;
  for (int b = first / Block::kWeights; b < last / Block::kWeights; ++b) {
    int dot = 0;
    for (int i = 0; i < Block::kWeights; ++i) {
      dot += row[b].code(i) * x.codes[b * Block::kWeights + i];
    }
    sum = fused(static_cast<float>(dot) * row[b].scale(), x.steps[b], sum);
  }
  return sum;
}

template <class Block>
  requires(Block::kFamily == Family::kNested)
float partial(const Block* row, const Activations& x, int first, int /*last*/) {
  const Block& block = row[first / kChunk];
  int dot = 0;
  [[maybe_unused]] int mins = 0;
  for (int i = 0; i < kChunk; ++i) {
    dot += block.group_scale(i / Block::kGroup) * block.code(i) * x.codes[first + i];
    if constexpr (Block::kHasMins) mins += block.group_min(i / Block::kGroup) * x.codes[first + i];
  }
  float offset = 0;
  if constexpr (Block::kHasMins) offset = static_cast<float>(mins) * -block.min_scale();
  return fused(static_cast<float>(dot), block.scale(), offset) * x.steps[first / kChunk];
}

template <class Block>
void project(const Tensor& weights, const Activations& x, const Projection& projection, int row) {
  float* out = projection.out.row(row);
  for (int r = 0; r < weights.rows; ++r) {
    float total = 0;
    for (int first = 0; first < weights.columns; first += kChunk) {
      total += partial(weights.row<Block>(r), x, first, std::min(first + kChunk, weights.columns));
    }
    if (projection.bias != nullptr) total += projection.bias[r];
    out[r] = projection.accumulate ? out[r] + total : total;
  }
}

}  // namespace
}  // namespace reference

void ReferenceBackend::linear(const LinearInput& input, std::span<const Projection> projections) {
  for (const Projection& projection : projections) {
    const Tensor& weights = static_cast<const StoredWeights*>(projection.weights)->tensor;
    with_block(weights.type, [&]<class Block>() {
      for (int row = 0; row < input.x.count; ++row) {
        const reference::Activations x(reference::input_row(input, row), Block::kWeights);
        reference::project<Block>(weights, x, projection, row);
      }
    });
  }
}

}  // namespace idem

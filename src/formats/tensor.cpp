#include "formats/tensor.h"

#include <utility>

namespace idem {
namespace {

struct OwnedBytes : Storage {
  std::vector<std::byte> bytes;
};

}  // namespace

std::string_view name_of(DataType type) {
  constexpr std::array<std::string_view, kDataTypes.size()> kNames{
      "F32",  "F16",  "BF16", "Q8_0", "Q4_0",   "Q5_0",   "Q4_K",  "Q6_K", "Q4_1",
      "Q5_1", "Q2_K", "Q3_K", "Q5_K", "IQ4_NL", "IQ4_XS", "MXFP4", "NVFP4"};
  return kNames.at(static_cast<std::size_t>(type));
}

Family family_of(DataType type) {
  return with_block(type, []<class Block>() { return Block::kFamily; });
}

int block_weights(DataType type) {
  return with_block(type, []<class Block>() { return Block::kWeights; });
}

std::size_t row_bytes(DataType type, std::int64_t columns) {
  return with_block(type, [&]<class Block>() { return columns / Block::kWeights * sizeof(Block); });
}

Tensor Tensor::holding(DataType type, int rows, int columns, std::vector<std::byte> bytes) {
  auto owned = std::make_shared<OwnedBytes>();
  owned->bytes = std::move(bytes);
  return {type, rows, columns, owned->bytes.data(), owned};
}

void Tensor::decode_row(int index, float* out) const {
  with_block(type, [&]<class Block>() {
    for (int i = 0; i < columns; ++i) out[i] = weight_at(row<Block>(index), i) * global_scale;
  });
}

std::vector<float> Tensor::decode() const {
  std::vector<float> values(static_cast<std::size_t>(rows) * columns);
  for (int r = 0; r < rows; ++r) decode_row(r, &values[static_cast<std::size_t>(r) * columns]);
  return values;
}

}  // namespace idem

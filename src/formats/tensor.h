#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "formats/blocks.h"

namespace idem {

inline constexpr auto kDataTypes = AllBlocks::kTypes;

std::string_view name_of(DataType type);
Family family_of(DataType type);
int block_weights(DataType type);

// `columns` must be a multiple of block_weights(type).
std::size_t row_bytes(DataType type, std::int64_t columns);

// Keeps the bytes of tensors alive.
class Storage {
 public:
  virtual ~Storage() = default;

  // A hint that `bytes` were copied elsewhere and need not stay resident. They stay readable.
  virtual void evict(std::span<const std::byte> /*bytes*/) const {}
};

// Rows of weights as a file stores them. A vector is one row. Cheap to copy.
struct Tensor {
  DataType type = DataType::kF32;
  int rows = 0;
  int columns = 0;
  const std::byte* data = nullptr;
  std::shared_ptr<const Storage> storage;
  float global_scale = 1;  // Multiplies every weight, and keeps the bits that the file gave it.

  // A tensor that owns its bytes.
  static Tensor holding(DataType type, int rows, int columns, std::vector<std::byte> bytes);

  std::span<const std::byte> bytes() const { return {data, rows * row_bytes(type, columns)}; }

  template <class Block>
  const Block* row(int index) const {
    return reinterpret_cast<const Block*>(data) +
           static_cast<std::size_t>(index) * (columns / Block::kWeights);
  }

  void decode_row(int index, float* out) const;
  std::vector<float> decode() const;
};

// Seeded weights, centred on zero with a standard deviation of about `spread`. The same arguments
// give the same bytes on any machine.
Tensor random_tensor(DataType type, int rows, int columns, float spread, std::uint64_t seed);

}  // namespace idem

// Quantised weights as ModelOpt, compressed-tensors, MLX and Ollama keep them in safetensors: an
// array of codes, packed from the low bits up, and others with a scale for each group of codes.
// Each becomes a tensor of the narrowest type that holds the same values.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/source_file.h"

namespace idem {

// A tensor of a safetensors file, whatever its elements are.
struct Array {
  std::string name;
  std::string dtype;
  int rows = 0;
  int columns = 0;
  std::size_t stride = 0;  // Bytes in a row.
  const std::byte* data = nullptr;
  std::shared_ptr<const SourceFile> file;
  std::string quant_type;  // From Ollama's metadata.
  std::string block_type;  // From idem's.

  const std::uint8_t* row(int index) const {
    return reinterpret_cast<const std::uint8_t*>(data) + index * stride;
  }
  std::optional<DataType> float_type() const;
  // Throws unless it has a float_type().
  Tensor floats() const;
};
using Arrays = std::map<std::string, Array, std::less<>>;

[[noreturn]] void refuse_dtype(std::string_view dtype, std::string_view tensor,
                               std::string_view source);

struct PackedWeight {
  std::string name;
  std::string_view form;  // NVFP4, MXFP4, MXFP8, INT4 or INT8.
  Tensor tensor;
};

// Takes the parts of every quantised weight out of `arrays`. Reads no codes and no group's scale.
std::vector<PackedWeight> take_packed(Arrays& arrays, const Settings& config);

struct Packing {
  enum class Kind : std::uint8_t {
    kNvfp4,   // E2M1 codes, E4M3 scales.
    kMxfp4,   // E2M1 codes, E8M0 scales.
    kMxfp8,   // E4M3 codes, E8M0 scales.
    kAffine,  // scale * code + offset.
    kBiased,  // scale * (code - 2^(bits - 1)).
    kSigned,  // scale * code, in two's complement.
  };

  Array codes;
  Array scales;
  std::optional<Array> offsets;
  Kind kind = Kind::kNvfp4;
  int bits = 4;
  int group = 0;
  float global_scale = 1;
};

// The shapes of the parts must agree with each other.
Tensor packed_tensor(Packing packing);

}  // namespace idem

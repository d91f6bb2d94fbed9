// A safetensors file is a little-endian u64 size, a JSON header of that size, and the data. The
// header gives each tensor's "dtype", "shape" and "data_offsets", which leave no gaps.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"

namespace idem {

inline constexpr std::string_view kSafetensorsIndex = "model.safetensors.index.json";

bool is_safetensors(const NamedFile& file);

// Those of a folder's files that hold the model's weights. Makers often publish a second copy
// beside them, such as consolidated.safetensors.
std::vector<NamedFile> safetensors_shards(std::span<const NamedFile> files);

// Their tensors, under GGUF's names.
Checkpoint::Tensors read_safetensors(std::span<const NamedFile> shards);

}  // namespace idem

#include "formats/source_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"

namespace idem {
namespace {

constexpr std::size_t kMaxNameBytes = 256;
constexpr std::uint64_t kMaxEntries = 1 << 19;
constexpr std::uint64_t kMaxExtent = std::numeric_limits<int>::max();

}  // namespace

Extent extent_of(std::span<const std::uint64_t> shape, std::string_view tensor,
                 std::string_view source) {
  std::array<std::uint64_t, 2> extents{1, 1};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    std::uint64_t& extent = extents.at(axis == 0 ? 0 : 1);
    if (shape[axis] == 0 || shape[axis] > kMaxExtent / extent) {
      invalid("tensor {} in {} has a dimension of {}; expected 1 to {} rows and columns",
              quoted_text(tensor), source, shape[axis], kMaxExtent);
    }
    extent *= shape[axis];
  }
  return {static_cast<int>(extents[1]), static_cast<int>(extents[0])};
}

void check_whole_blocks(const Tensor& tensor, std::string_view name, std::string_view source) {
  if (tensor.columns % block_weights(tensor.type) != 0) {
    invalid("tensor {} in {} has rows of {} weights; expected a multiple of {} for {}",
            quoted_text(name), source, tensor.columns, block_weights(tensor.type),
            name_of(tensor.type));
  }
}

DataSection::DataSection(const SourceFile& file, std::uint64_t start)
    : file_(file), data_(file.text().substr(std::min<std::uint64_t>(start, file.text().size()))) {}

const std::byte* DataSection::claim(std::string_view tensor, std::uint64_t offset,
                                    std::uint64_t size) {
  if (offset > data_.size() || size > data_.size() - offset) {
    invalid("{} is cut short: it has {} bytes of data, and tensor {} needs {} at offset {}",
            file_.name(), data_.size(), quoted_text(tensor), size, offset);
  }
  if (offset < end_) {
    invalid("tensor {} in {} starts at offset {}, inside another; expected {} or later",
            quoted_text(tensor), file_.name(), offset, end_);
  }
  end_ = offset + size;
  return reinterpret_cast<const std::byte*>(data_.data()) + offset;
}

void refuse_second(std::string_view tensor, std::string_view source) {
  invalid("{} holds a second tensor {}; expected each once", source, quoted_text(tensor));
}

bool is_activation_scale(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {".input_scale", ".input_global_scale", ".input_zero_point", ".k_scale", ".v_scale"});
  return std::ranges::any_of(kEndings, [&](std::string_view end) { return name.ends_with(end); });
}

float global_scale_in(const Tensor& tensor, std::string_view name) {
  if (tensor.rows != 1 || tensor.columns != 1) {
    invalid("the global scale {} is {} x {}; expected one number", quoted_text(name), tensor.rows,
            tensor.columns);
  }
  const float scale = tensor.decode().front();
  if (!std::isfinite(scale)) {
    invalid("the global scale {} is {}; expected a finite number", quoted_text(name), scale);
  }
  return scale;
}

void check_name(std::string_view name, std::string_view source) {
  if (name.size() > kMaxNameBytes) {
    invalid("{} has a name of {} bytes, {}; expected at most {}", source, name.size(),
            quoted_text(name), kMaxNameBytes);
  }
}

void check_entries(std::uint64_t count, std::string_view what, std::string_view source) {
  if (count > kMaxEntries) {
    invalid("{} has {} {}; expected at most {}", source, count, what, kMaxEntries);
  }
}

std::string describe_content(std::string_view text) {
  constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"version https://git-lfs", "a Git LFS pointer (run `git lfs pull` to fetch the file)"},
      {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"},
      {"\x80\x02", "a Python pickle, such as a PyTorch checkpoint"},
      {"\x1f\x8b", "a gzip archive"},
      {"\xff\xfe", "UTF-16 text"},
      {"\xfe\xff", "UTF-16 text"},
      {"GGUF", "a GGUF file"},
      {"tjgg", "a GGML file from before GGUF"},
      {"lmgg", "a GGML file from before GGUF"},
      {"<", "an HTML or XML page"},
      {"{", "JSON text"},
  });
  if (text.empty()) return "empty";
  if (text.size() > 8 && text.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return "a safetensors file";
  }
  const std::string_view start =
      text.substr(std::min(text.substr(0, 64).find_first_not_of(" \t\r\n"), text.size()));
  for (const auto& [signature, description] : kSignatures) {
    if (start.starts_with(signature)) return std::string(description);
  }
  return fmt::format("data that starts with {}", quoted_text(text.substr(0, 8)));
}

std::string quoted_text(std::string_view text) {
  constexpr std::size_t kMaxShown = 80;
  std::string shown = "\"";
  for (const char c : text.substr(0, kMaxShown)) {
    const auto byte = static_cast<unsigned char>(c);
    shown += byte >= ' ' && byte <= '~' ? std::string(1, c) : fmt::format("\\x{:02x}", byte);
  }
  return shown + (text.size() > kMaxShown ? "...\"" : "\"");
}

}  // namespace idem

#include "formats/source_file.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "base/error.h"

namespace idem {
namespace {

constexpr std::size_t kMaxNameBytes = 256;
constexpr std::uint64_t kMaxEntries = 1 << 19;
constexpr std::uint64_t kMaxExtent = std::numeric_limits<int>::max();

// Without its data. Rows and columns each fit an int, so its size fits 64 bits.
Tensor shaped(const TensorEntry& entry, std::string_view source) {
  std::array<std::uint64_t, 2> extents{1, 1};
  for (std::size_t axis = 0; axis < entry.shape.size(); ++axis) {
    const std::uint64_t length = entry.shape[axis];
    std::uint64_t& extent = extents.at(axis == 0 ? 0 : 1);
    if (length == 0 || length > kMaxExtent / extent) {
      invalid("tensor {} in {} has a dimension of {}; expected 1 to {} rows and columns",
              quoted_text(entry.name), source, length, kMaxExtent);
    }
    extent *= length;
  }
  const auto [columns, rows] = extents;
  if (columns % block_weights(entry.type) != 0) {
    invalid("tensor {} in {} has rows of {} weights; expected a multiple of {} for {}",
            quoted_text(entry.name), source, columns, block_weights(entry.type),
            name_of(entry.type));
  }
  return {.type = entry.type, .rows = static_cast<int>(rows), .columns = static_cast<int>(columns)};
}

}  // namespace

void add_tensors(const std::shared_ptr<const SourceFile>& file, std::uint64_t data_start,
                 std::vector<TensorEntry> entries, Checkpoint::Tensors& tensors) {
  const std::string_view data = file->text().substr(std::min(data_start, file->text().size()));
  std::ranges::sort(entries, {}, &TensorEntry::offset);
  std::uint64_t end = 0;
  for (const TensorEntry& entry : entries) {
    Tensor tensor = shaped(entry, file->name());
    const std::uint64_t size = tensor.rows * row_bytes(tensor.type, tensor.columns);
    if (entry.offset > data.size() || size > data.size() - entry.offset) {
      invalid("{} is cut short: it has {} bytes of data, and tensor {} needs {} at offset {}",
              file->name(), data.size(), quoted_text(entry.name), size, entry.offset);
    }
    if (entry.offset < end) {
      invalid("tensor {} in {} starts at offset {}, inside another; expected {} or later",
              quoted_text(entry.name), file->name(), entry.offset, end);
    }
    end = entry.offset + size;
    tensor.data = reinterpret_cast<const std::byte*>(data.data()) + entry.offset;
    tensor.storage = file;
    if (!tensors.emplace(entry.name, std::move(tensor)).second) {
      invalid("{} holds a second tensor {}; expected each once", file->name(),
              quoted_text(entry.name));
    }
  }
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

#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/synthetic.h"

namespace idem {
namespace {

void append_setting(std::string& out, const std::string& key, const Settings::Value& value) {
  append_encoded(out, key);
  if (value.is_list) append_encoded(out, kGgufList);
  append_encoded(out, static_cast<std::uint32_t>(value.type));
  if (value.is_list) append_encoded(out, value.count);
  out += value.bytes;
}

void append_entry(std::string& out, const std::string& name, const Tensor& tensor,
                  std::uint64_t offset) {
  append_encoded(out, name);
  append_encoded(out, tensor.rows > 1 ? 2U : 1U);
  append_encoded(out, std::int64_t{tensor.columns});
  if (tensor.rows > 1) append_encoded(out, std::int64_t{tensor.rows});
  append_encoded(out, kGgufTypes.at(static_cast<std::size_t>(tensor.type)));
  append_encoded(out, offset);
}

}  // namespace

void write_gguf(const Checkpoint& checkpoint, const std::string& path) {
  const std::size_t alignment = checkpoint.settings().get("general.alignment", kGgufAlignment);
  std::string header = "GGUF";
  append_encoded(header, std::uint32_t{3});
  append_encoded(header, std::uint64_t{checkpoint.tensors().size()});
  append_encoded(header, std::uint64_t{checkpoint.settings().values().size()});
  for (const auto& [key, value] : checkpoint.settings().values()) {
    append_setting(header, key, value);
  }
  std::uint64_t offset = 0;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    append_entry(header, name, tensor, offset);
    offset += round_up(tensor.bytes().size(), alignment);
  }

  std::ofstream file(path, std::ios::binary);
  const auto write_padded = [&](std::string_view bytes) {
    file << bytes << std::string(round_up(bytes.size(), alignment) - bytes.size(), '\0');
  };
  write_padded(header);
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    write_padded({reinterpret_cast<const char*>(tensor.data), tensor.bytes().size()});
  }
  file.close();
  if (!file) {
    fail(Error::Kind::kFailed, "cannot write {}: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace idem

// What the readers of GGUF and safetensors share.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "formats/checkpoint.h"

namespace idem {

class SourceFile : public Storage {
 public:
  explicit SourceFile(const NamedFile& file) : name_(file.name), file_(file.path, file.name) {}

  const std::string& name() const { return name_; }
  std::string_view text() const { return file_.text(); }
  void evict(std::span<const std::byte> bytes) const override { file_.evict(bytes); }

 private:
  std::string name_;
  MappedFile file_;
};

// A tensor as a header describes it, before anything is checked.
struct TensorEntry {
  std::string name;
  DataType type = DataType::kF32;
  std::vector<std::uint64_t> shape;  // The length of a row comes first.
  std::uint64_t offset = 0;          // From the start of the data.
};

// Adds `entries` to `tensors`, having checked that they lie apart, between `data_start` and the
// end of the file.
void add_tensors(const std::shared_ptr<const SourceFile>& file, std::uint64_t data_start,
                 std::vector<TensorEntry> entries, Checkpoint::Tensors& tensors);

// These limits keep the memory that a header can ask for small.
void check_name(std::string_view name, std::string_view source);
void check_entries(std::uint64_t count, std::string_view what, std::string_view source);

// What a file that is not what it should be looks like, such as "an HTML page".
std::string describe_content(std::string_view text);

// Text from a file, made short and printable for a message.
std::string quoted_text(std::string_view text);

}  // namespace idem

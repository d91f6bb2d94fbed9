#include "formats/checkpoint.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/safetensors.h"
#include "formats/source_file.h"

namespace idem {
namespace {

// The values of general.file_type that name a mix of types.
constexpr auto kMixes = std::to_array<std::pair<int, std::string_view>>({{10, "Q2_K"},
                                                                         {11, "Q3_K_S"},
                                                                         {12, "Q3_K_M"},
                                                                         {13, "Q3_K_L"},
                                                                         {14, "Q4_K_S"},
                                                                         {15, "Q4_K_M"},
                                                                         {16, "Q5_K_S"},
                                                                         {17, "Q5_K_M"},
                                                                         {18, "Q6_K"},
                                                                         {21, "Q2_K_S"},
                                                                         {25, "IQ4_NL"},
                                                                         {30, "IQ4_XS"},
                                                                         {38, "MXFP4"},
                                                                         {39, "NVFP4"}});

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return text.starts_with(kMark) ? text.substr(kMark.size()) : text;
}

}  // namespace

Checkpoint::Checkpoint(Settings settings, Tensors tensors)
    : settings_(std::move(settings)), tensors_(std::move(tensors)) {}

Checkpoint Checkpoint::open(const std::string& path) {
  return open(checkpoint_files(path));
}

Checkpoint Checkpoint::open(const std::vector<NamedFile>& files) {
  if (std::ranges::any_of(files, is_safetensors)) return open_safetensors(files);
  std::vector<NamedFile> parts;
  std::ranges::remove_copy_if(files, std::back_inserter(parts), is_checkpoint_document,
                              &NamedFile::name);
  if (parts.empty()) {
    invalid("the model has no weights; expected a GGUF file, or a folder of safetensors");
  }
  return read_gguf(parts);
}

Checkpoint Checkpoint::open_safetensors(const std::vector<NamedFile>& files) {
  Checkpoint checkpoint(Settings(), {});
  checkpoint.format_ = Format::kSafetensors;
  for (const NamedFile& file : files) {
    if (!is_checkpoint_document(file.name)) continue;
    const auto source = std::make_shared<const SourceFile>(file);
    checkpoint.documents_[file.name] = {without_byte_order_mark(source->text()), source};
  }

  const auto config = checkpoint.document("config.json");
  checkpoint.settings_ = Settings::from_json(config.value_or("{}"), "config.json");
  checkpoint.generation_settings_ = Settings::from_json(
      checkpoint.document("generation_config.json").value_or("{}"), "generation_config.json");
  auto [tensors, quantization] = read_safetensors(safetensors_shards(files), checkpoint.settings_);
  if (!config) invalid("safetensors came without config.json; expected a folder that holds both");
  checkpoint.tensors_ = std::move(tensors);
  checkpoint.quantization_ = std::move(quantization);
  return checkpoint;
}

std::optional<std::string_view> Checkpoint::document(std::string_view name) const {
  const auto found = documents_.find(name);
  return found == documents_.end() ? std::nullopt : std::optional(found->second.text);
}

const Tensor& Checkpoint::tensor(std::string_view name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    invalid("the model has no tensor {} among its {}", quoted_text(name), tensors_.size());
  }
  return found->second;
}

const Tensor& Checkpoint::tensor(std::string_view name, int rows, int columns) const {
  const Tensor& found = tensor(name);
  if (found.rows != rows || found.columns != columns) {
    invalid("tensor {} is {} x {}; expected {} x {} from the model's settings", quoted_text(name),
            found.rows, found.columns, rows, columns);
  }
  return found;
}

std::string Checkpoint::architecture() const {
  const char* const key = format_ == Format::kGguf ? "general.architecture" : "model_type";
  return std::string(settings_.get<std::string_view>(key));
}

std::int64_t Checkpoint::parameter_count() const {
  std::int64_t count = 0;
  for (const auto& [name, tensor] : tensors_) count += std::int64_t{tensor.rows} * tensor.columns;
  return count;
}

std::string Checkpoint::quantization() const {
  if (!quantization_.empty()) return quantization_;
  const int file_type = settings_.get("general.file_type", -1);
  for (const auto& [id, name] : kMixes) {
    if (id == file_type) return std::string(name);
  }
  // The type that most matrices have. Counting weights would let a small model's table decide.
  std::array<int, kDataTypes.size()> matrices{};
  for (const auto& [name, tensor] : tensors_) {
    if (tensor.rows > 1) ++matrices.at(static_cast<std::size_t>(tensor.type));
  }
  return std::string(name_of(kDataTypes.at(std::ranges::max_element(matrices) - matrices.begin())));
}

}  // namespace idem

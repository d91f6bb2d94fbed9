// A model as its files hold it: GGUF, or a Hugging Face folder of safetensors.
//
// Tensors go by GGUF's names, whichever the source. Each ends in ".weight" or ".bias":
//
//   token_embd  output_norm  output (absent when tied)  rope_freqs (GGUF only)
//   blk.N.{attn_norm, attn_q, attn_k, attn_v, attn_output, ffn_norm, ffn_gate, ffn_up, ffn_down}
//
// Their values are never altered, so two differences remain. In a GGUF Llama the rows of attn_q
// and attn_k are reordered so that RoPE rotates adjacent elements, and Llama 3's RoPE scaling is
// rope_freqs.weight, which holds a divisor for each frequency.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "formats/tensor.h"

namespace idem {

// A file under the name that its maker gave it, wherever it is kept. Errors use only the name.
struct NamedFile {
  std::string name;
  std::string path;

  bool operator==(const NamedFile&) const = default;
};

// The files that make up the model at `path`, which is a GGUF file, any part of a split one, or a
// folder that holds one model.
std::vector<NamedFile> checkpoint_files(const std::string& path);

// Whether a file of this name, beside safetensors, is read as part of the model: config.json,
// generation_config.json, model.safetensors.index.json, tokenizer.json, tokenizer_config.json,
// special_tokens_map.json, chat_template.jinja or chat_template.json.
bool is_checkpoint_document(std::string_view name);

// Const methods are thread-safe. A tensor keeps its own bytes alive, so it may outlive this.
class Checkpoint {
 public:
  enum class Format : std::uint8_t { kGguf, kSafetensors };
  using Tensors = std::map<std::string, Tensor, std::less<>>;

  // These check every count, size and offset, and read no weights. Unless a name ends in
  // ".safetensors", the files other than documents are the parts of one GGUF, in any order.
  static Checkpoint open(const std::string& path);
  static Checkpoint open(const std::vector<NamedFile>& files);

  // What a GGUF file with this content would open as.
  Checkpoint(Settings settings, Tensors tensors);

  Format format() const { return format_; }

  // GGUF's metadata, or config.json.
  const Settings& settings() const { return settings_; }
  // generation_config.json. Empty if there is none.
  const Settings& generation_settings() const { return generation_settings_; }
  // A file such as tokenizer.json, without its byte order mark. It lives as long as this does.
  std::optional<std::string_view> document(std::string_view name) const;

  // Quantised safetensors have a `source` in place of `data`, and are converted only when read.
  const Tensors& tensors() const { return tensors_; }
  bool has_tensor(std::string_view name) const { return tensors_.contains(name); }
  // These throw if it is missing, or of another shape. A vector has one row.
  const Tensor& tensor(std::string_view name) const;
  const Tensor& tensor(std::string_view name, int rows, int columns) const;

  // general.architecture or model_type, such as "llama".
  std::string architecture() const;
  std::int64_t parameter_count() const;
  // As Ollama shows it, such as "Q4_K_M" or "BF16".
  std::string quantization() const;

 private:
  struct Document {
    std::string_view text;
    std::shared_ptr<const Storage> storage;
  };

  static Checkpoint open_safetensors(const std::vector<NamedFile>& files);

  Format format_ = Format::kGguf;
  Settings settings_;
  Settings generation_settings_;
  Tensors tensors_;
  std::string quantization_;  // Empty if the files do not say.
  std::map<std::string, Document, std::less<>> documents_;
};

}  // namespace idem

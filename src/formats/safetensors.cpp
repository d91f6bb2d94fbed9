#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>
#include <set>
#include <utility>

#include "base/error.h"
#include "formats/source_file.h"

namespace idem {
namespace {

using Renaming = std::pair<std::string_view, std::string_view>;

constexpr auto kModelNames = std::to_array<Renaming>({
    {"model.embed_tokens.", "token_embd."},
    {"model.norm.", "output_norm."},
    {"lm_head.", "output."},
});

constexpr auto kLayerNames = std::to_array<Renaming>({
    {"input_layernorm.", "attn_norm."},
    {"self_attn.q_proj.", "attn_q."},
    {"self_attn.k_proj.", "attn_k."},
    {"self_attn.v_proj.", "attn_v."},
    {"self_attn.o_proj.", "attn_output."},
    {"post_attention_layernorm.", "ffn_norm."},
    {"mlp.gate_proj.", "ffn_gate."},
    {"mlp.up_proj.", "ffn_up."},
    {"mlp.down_proj.", "ffn_down."},
});

std::string renamed(std::string_view name, std::span<const Renaming> prefixes) {
  for (const auto& [from, to] : prefixes) {
    if (name.starts_with(from)) return fmt::format("{}{}", to, name.substr(from.size()));
  }
  return std::string(name);
}

std::string gguf_name(std::string_view name) {
  constexpr std::string_view kLayers = "model.layers.";
  if (!name.starts_with(kLayers)) return renamed(name, kModelNames);
  name.remove_prefix(kLayers.size());
  const std::string_view layer = name.substr(0, name.find('.') + 1);
  return fmt::format("blk.{}{}", layer, renamed(name.substr(layer.size()), kLayerNames));
}

std::string_view header_of(const SourceFile& file) {
  const std::string_view text = file.text();
  std::uint64_t size = 0;
  if (text.size() <= sizeof size || text[sizeof size] != '{') {
    invalid("{} is {}; expected a safetensors file", file.name(), describe_content(text));
  }
  std::memcpy(&size, text.data(), sizeof size);
  if (size > text.size() - sizeof size) {
    invalid("{} is cut short: it has {} bytes, and its header alone needs {}", file.name(),
            text.size(), size);
  }
  return text.substr(sizeof size, size);
}

DataType data_type(std::string_view dtype, std::string_view tensor, std::string_view source) {
  for (const DataType type : kDataTypes) {
    if (family_of(type) == Family::kFloat && name_of(type) == dtype) return type;
  }
  invalid("tensor {} in {} has type {}; expected F32, F16 or BF16", quoted_text(tensor), source,
          quoted_text(dtype));
}

void read_shard(const NamedFile& shard, Checkpoint::Tensors& tensors) {
  const auto file = std::make_shared<const SourceFile>(shard);
  const std::string_view text = header_of(*file);
  const Settings header = Settings::from_json(text, "the header of " + shard.name);

  std::vector<TensorEntry> entries;
  std::vector<std::pair<std::string, std::uint64_t>> sizes;
  for (const auto& [key, value] : header.values()) {
    constexpr std::string_view kOffsets = ".data_offsets";
    if (!key.ends_with(kOffsets) || key.starts_with("__metadata__.")) continue;
    const std::string name = key.substr(0, key.size() - kOffsets.size());
    const auto shape = header.get<std::vector<std::int64_t>>(name + ".shape");
    const auto offsets = header.get<std::vector<std::int64_t>>(key);
    if (offsets.size() != 2 || offsets[0] < 0 || offsets[1] < offsets[0]) {
      invalid("tensor {} in {} has data_offsets that are no range; expected [begin, end]",
              quoted_text(name), shard.name);
    }
    entries.push_back({
        .name = gguf_name(name),
        .type = data_type(header.get<std::string_view>(name + ".dtype"), name, shard.name),
        .shape = std::vector<std::uint64_t>(shape.rbegin(), shape.rend()),
        .offset = static_cast<std::uint64_t>(offsets[0]),
    });
    sizes.emplace_back(entries.back().name, offsets[1] - offsets[0]);
  }
  const std::size_t data_start = sizeof(std::uint64_t) + text.size();
  add_tensors(file, data_start, std::move(entries), tensors);

  std::uint64_t end = data_start;
  for (const auto& [name, size] : sizes) {
    const std::size_t expected = tensors.at(name).bytes().size();
    if (size != expected) {
      invalid("tensor {} in {} spans {} bytes; expected {} for its shape", quoted_text(name),
              shard.name, size, expected);
    }
    end += size;
  }
  if (end != file->text().size()) {
    invalid("{} has {} bytes; expected {} from its header", shard.name, file->text().size(), end);
  }
}

}  // namespace

bool is_safetensors(const NamedFile& file) {
  return file.name.ends_with(".safetensors");
}

std::vector<NamedFile> safetensors_shards(std::span<const NamedFile> files) {
  const auto named = [&](std::string_view name) {
    return std::ranges::find(files, name, &NamedFile::name);
  };
  // transformers too prefers the single file to an index.
  if (const auto whole = named("model.safetensors"); whole != files.end()) return {*whole};

  std::vector<NamedFile> shards;
  const auto index_file = named(kSafetensorsIndex);
  if (index_file == files.end()) {
    std::ranges::copy_if(files, std::back_inserter(shards), is_safetensors);
    return shards;
  }
  const Settings index = Settings::from_json(SourceFile(*index_file).text(), index_file->name);
  std::set<std::string_view> names;
  for (const auto& [key, value] : index.values()) {
    if (key.starts_with("weight_map.")) names.insert(index.get<std::string_view>(key));
  }
  if (names.empty()) invalid("{} names no files; expected a weight_map", kSafetensorsIndex);
  // Names are only looked up, never opened as paths, so an index cannot reach outside its folder.
  for (const std::string_view name : names) {
    const auto shard = named(name);
    if (shard == files.end()) {
      invalid("{} is missing; {} expects it", quoted_text(name), kSafetensorsIndex);
    }
    shards.push_back(*shard);
  }
  return shards;
}

Checkpoint::Tensors read_safetensors(std::span<const NamedFile> shards) {
  Checkpoint::Tensors tensors;
  for (const NamedFile& shard : shards) read_shard(shard, tensors);
  return tensors;
}

}  // namespace idem

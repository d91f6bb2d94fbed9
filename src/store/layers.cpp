#include "store/layers.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hardware.h"
#include "base/mapped_file.h"
#include "base/utf8.h"
#include "formats/safetensors.h"
#include "models/model.h"
#include "store/blobs.h"
#include "store/text.h"

namespace idem {
namespace {

// By content, since Ollama's client names a file "sha256-..." when FROM is a blob.
bool is_gguf(const Store& store, const std::string& name, const Digest& digest) {
  return lower_case(name).ends_with(".gguf") ||
         MappedFile(blob_path(store, digest), name).text().starts_with("GGUF");
}

std::string checked_path(const Store& store, const BlobLayer& layer) {
  std::string path = blob_path(store, layer.digest);
  const auto status = file_status(path);
  if (!status) invalid("blob {} is missing; pull or create the model again", layer.digest.text());
  if (status->size != layer.size) {
    invalid("blob {} has {} bytes, expected {}; pull or create the model again",
            layer.digest.text(), status->size, layer.size);
  }
  return path;
}

// In Ollama's spelling: 7B, 8.2B, 751.63M, 260K.
std::string size_text(std::int64_t parameters) {
  const auto count = static_cast<double>(parameters);
  const auto scaled = [&](std::int64_t unit, int decimals, char suffix) {
    return fmt::format("{:.{}f}{}", count / unit, parameters % unit == 0 ? 0 : decimals, suffix);
  };
  if (parameters >= 1'000'000'000) return scaled(1'000'000'000, 1, 'B');
  if (parameters >= 1'000'000) return scaled(1'000'000, 2, 'M');
  return parameters >= 1'000 ? scaled(1'000, 0, 'K') : std::to_string(parameters);
}

ModelDetails describe(const Checkpoint& checkpoint) {
  const bool gguf = checkpoint.format() == Checkpoint::Format::kGguf;
  const std::string family = checkpoint.architecture();
  const auto number = [&](const char* in_gguf, const char* in_json) {
    return checkpoint.settings().get<std::int64_t>(gguf ? family + in_gguf : in_json, 0);
  };
  return {.format = gguf ? "gguf" : "safetensors",
          .family = family,
          .families = {family},
          .parameter_size = size_text(checkpoint.parameter_count()),
          .quantization_level = checkpoint.quantization(),
          .context_length = number(".context_length", "max_position_embeddings"),
          .embedding_length = number(".embedding_length", "hidden_size")};
}

BlobLayer text_layer(std::string_view type, std::string_view text) {
  return {std::string(type), Digest::of(text), text.size()};
}

void store_text(const Store& store, std::string_view text) {
  store.add_blob(Digest::of(text), [&](const ByteSink& sink) { sink(text); });
}

}  // namespace

void check_file_name(std::string_view name) {
  const std::string enclosed = fmt::format("/{}/", name);
  const auto has = [&](const char* part) { return enclosed.find(part) != std::string::npos; };
  const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7F; };
  if (std::ranges::any_of(std::array{"//", "/./", "/../", "\\"}, has) ||
      std::ranges::any_of(name, is_control) || !is_valid_utf8(name)) {
    invalid("unsafe file name {}: expected a relative path without \"..\"", shown(name));
  }
}

std::vector<BlobLayer> layers_of_files(const Store& store,
                                       const std::map<std::string, Digest>& files) {
  std::vector<BlobLayer> gguf;
  std::vector<BlobLayer> others;
  for (const auto& [name, digest] : files) {
    check_file_name(name);
    const auto status = file_status(blob_path(store, digest));
    if (!status) {
      invalid("blob {} of file {} is not in the store; upload it first", digest.text(),
              shown(name));
    }
    if (is_checkpoint_document(name)) {
      others.push_back({std::string(media_type::kJson), digest, status->size, name});
    } else if (name.ends_with(".safetensors")) {
      others.push_back({std::string(media_type::kTensor), digest, status->size, name});
    } else if (is_gguf(store, name, digest)) {
      gguf.push_back({std::string(media_type::kModel), digest, status->size});
    }
  }
  return gguf.empty() ? others : gguf;
}

std::vector<NamedFile> files_of_layers(const Store& store, const std::vector<BlobLayer>& layers) {
  const auto count = [&](std::string_view type) {
    return std::ranges::count(layers, type, &BlobLayer::media_type);
  };
  if (count(media_type::kAdapter) > 0) invalid("it has a LoRA adapter, which idem cannot run yet");
  const auto parts = count(media_type::kModel);
  if (parts == 0 && count(media_type::kTensor) == 0) {
    invalid("there are no weights: expected a GGUF file or safetensors files");
  }

  std::vector<NamedFile> files;
  bool has_shards = false;
  for (const BlobLayer& layer : layers) {
    std::string name;
    if (layer.media_type == media_type::kModel) {
      name = parts == 1 ? "model.gguf"
                        : fmt::format("model-{:05}-of-{:05}.gguf", files.size() + 1, parts);
    } else if (parts == 0 && layer.media_type == media_type::kTensor) {
      // Ollama's own layers hold one tensor each, and carry its name.
      const bool is_shard = layer.name.ends_with(".safetensors");
      has_shards |= is_shard;
      name = is_shard ? layer.name : layer.name + ".safetensors";
    } else if (parts == 0 && layer.media_type == media_type::kJson &&
               is_checkpoint_document(layer.name)) {
      name = layer.name;
    }
    if (!name.empty()) files.push_back({name, checked_path(store, layer)});
  }
  if (!has_shards)
    std::erase_if(files, [](const NamedFile& file) { return file.name == kSafetensorsIndex; });
  return files;
}

ModelDraft::ModelDraft(const Store& store, std::vector<BlobLayer> layers, ConfigExtras config)
    : store_(store),
      layers_(std::move(layers)),
      config_(std::move(config)),
      details_(describe(Checkpoint::open(files_of_layers(store_, layers_)))) {}

void ModelDraft::add(std::string_view type, std::string text) {
  const BlobLayer layer = text_layer(type, text);
  const auto same = [&](const BlobLayer& other) {
    return other.digest == layer.digest && other.media_type == type;
  };
  if (std::ranges::any_of(layers_, same)) return;
  layers_.push_back(layer);
  new_blobs_.push_back(std::move(text));
}

void ModelDraft::replace(std::string_view type, std::string text) {
  std::erase_if(layers_, [&](const BlobLayer& layer) { return layer.media_type == type; });
  add(type, std::move(text));
}

std::set<Digest> ModelDraft::quantise(Mix mix, const ProgressSink& progress) {
  const Checkpoint source = Checkpoint::open(files_of_layers(store_, layers_));
  // The mixes, and the shapes that are written, are right only for tensors that idem knows.
  inspect_model(source);
  const std::string status =
      fmt::format("quantizing {} model to {}", details_.quantization_level, name_of(mix));
  // Ollama's client draws a bar only for an event with a digest, and this one is not yet known.
  const std::string no_digest = "sha256:" + std::string(64, '0');
  const auto report = [&](std::uint64_t done, std::uint64_t total) {
    progress(total == 0 ? Progress{"measuring weights"} : Progress{status, no_digest, total, done});
  };
  const Digest digest = add_new_blob(store_, [&](const ByteSink& sink) {
    idem::quantise(source, mix, default_threads(), sink, report);
  });

  std::set<Digest> replaced;
  std::erase_if(layers_, [&](const BlobLayer& layer) {
    const bool goes = layer.media_type == media_type::kModel ||
                      layer.media_type == media_type::kTensor || layer.name == kSafetensorsIndex;
    if (goes) replaced.insert(layer.digest);
    return goes;
  });
  const bool is_gguf = source.format() == Checkpoint::Format::kGguf;
  layers_.insert(layers_.begin(),
                 {std::string(is_gguf ? media_type::kModel : media_type::kTensor), digest,
                  file_status(blob_path(store_, digest)).value_or(FileStatus{}).size,
                  is_gguf ? "" : "model.safetensors"});
  details_.quantization_level = name_of(mix);
  return replaced;
}

void ModelDraft::publish(const ModelName& name, Orphans orphans,
                         const ProgressSink& progress) const {
  progress({"writing manifest"});
  const std::string config = config_text(details_, layers_, config_);
  for (const std::string& text : new_blobs_) store_text(store_, text);
  store_text(store_, config);
  write_manifest(store_, name, {text_layer(media_type::kConfig, config), layers_}, orphans);
  remove_abandoned_partials(store_);
  progress({"success"});
}

}  // namespace idem

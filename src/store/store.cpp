#include "store/store.h"

#include <algorithm>

#include "base/error.h"
#include "store/blobs.h"
#include "store/layers.h"
#include "store/manifest_files.h"
#include "store/text.h"

namespace idem {
namespace {

// Some published manifests hold a path from their maker's machine in `from`.
std::string parent_of(const Manifest& manifest) {
  for (const BlobLayer& layer : manifest.layers) {
    if (layer.media_type != media_type::kModel && layer.media_type != media_type::kTensor) continue;
    try {
      return layer.from.empty() ? "" : ModelName::parse(layer.from).display();
    } catch (const Error&) {
      break;
    }
  }
  return "";
}

ModelSummary summarize(const Store& store, const ManifestFile& file) {
  ModelSummary summary{file.name, file.digest.hex(), 0, file.modified_ns,
                       parse_config(read_small_blob(store, file.manifest.config.digest))};
  for (const BlobLayer& layer : file.manifest.blobs()) summary.size += layer.size;
  summary.details.parent_model = parent_of(file.manifest);
  return summary;
}

std::string* text_field(StoredModel& model, std::string_view type) {
  if (type == media_type::kSystem) return &model.system;
  if (type == media_type::kParameters) return &model.parameters;
  if (type == media_type::kMessages) return &model.messages;
  if (type == media_type::kTemplate || type == media_type::kOldTemplate) return &model.go_template;
  return nullptr;
}

}  // namespace

Store::Store(std::string folder) : folder_(std::move(folder)) {}

Store Store::from_environment() {
  if (std::string folder = environment_value("OLLAMA_MODELS"); !folder.empty()) {
    return Store(std::move(folder));
  }
  const std::string home = environment_value("HOME");
  if (home.empty()) invalid("neither OLLAMA_MODELS nor HOME is set, so models have no place");
  return Store(home + "/.ollama/models");
}

ModelListing Store::list() const {
  ModelListing listing;
  for (const ManifestFile& file : read_manifests(*this, listing.problems)) {
    try {
      listing.models.push_back(summarize(*this, file));
    } catch (const Error& error) {
      listing.problems.push_back(fmt::format("{}: {}", shown(file.name.display()), error.what()));
    }
  }
  std::ranges::sort(listing.models, {}, [](const ModelSummary& model) {
    return std::pair(-model.modified_ns, model.name.display());
  });
  return listing;
}

std::optional<StoredModel> Store::find(const ModelName& name) const {
  try {
    const auto file = read_manifest(*this, name);
    if (!file) return std::nullopt;
    StoredModel model{summarize(*this, *file)};
    model.files = files_of_layers(*this, file->manifest.layers);
    for (const BlobLayer& layer : file->manifest.layers) {
      if (std::string* field = text_field(model, layer.media_type)) {
        *field = read_small_blob(*this, layer.digest);
      }
    }
    return model;
  } catch (const Error& error) {
    // A missing blob means damage, and must not read as a missing model.
    fail(error.kind() == Error::Kind::kNotFound ? Error::Kind::kInvalid : error.kind(),
         "model '{}' cannot be used: {}", name.display(), error.what());
  }
}

bool Store::has_blob(const Digest& digest) const {
  return file_status(blob_path(*this, digest)).has_value();
}

void Store::add_blob(const Digest& digest, const ByteSource& source) const {
  BlobWriter writer(*this, digest);
  source([&](std::string_view bytes) { writer.append(bytes); });
  writer.commit();
}

}  // namespace idem

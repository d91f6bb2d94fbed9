// Between a checkpoint's files and a manifest's layers. Weights are stored byte for byte:
//
//   a GGUF file, or each part of a split one in order   a `model` layer
//   each safetensors shard                              a `tensor` layer with the file's name
//   config.json, tokenizer.json and so on               a `json` layer with the file's name
//
// Quantising replaces only the layers of weights, with one of the same kind.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "formats/quantise.h"
#include "store/manifest.h"
#include "store/manifest_files.h"
#include "store/progress.h"
#include "store/store.h"

namespace idem {

// Throws kInvalid unless `name` is a relative path that stays below its folder.
void check_file_name(std::string_view name);

// `files` maps names to stored blobs. Those that are no part of a checkpoint are left out.
std::vector<BlobLayer> layers_of_files(const Store& store,
                                       const std::map<std::string, Digest>& files);

// Throws kInvalid if there are no weights, a blob is missing or cut, or there is an adapter.
std::vector<NamedFile> files_of_layers(const Store& store, const std::vector<BlobLayer>& layers);

// A model that is being put together. Only quantise() writes before it is published.
class ModelDraft {
 public:
  // Throws unless the layers open as a checkpoint.
  ModelDraft(const Store& store, std::vector<BlobLayer> layers, ConfigExtras config = {});

  void add(std::string_view type, std::string text);
  void replace(std::string_view type, std::string text);

  // Returns the blobs that held the weights before. Throws if idem could not run the model.
  std::set<Digest> quantise(Mix mix, const ProgressSink& progress);

  // Ends with the events "writing manifest" and "success".
  void publish(const ModelName& name, Orphans orphans, const ProgressSink& progress) const;

  const std::vector<BlobLayer>& layers() const { return layers_; }

 private:
  const Store& store_;
  std::vector<BlobLayer> layers_;
  ConfigExtras config_;
  ModelDetails details_;
  std::vector<std::string> new_blobs_;
};

}  // namespace idem

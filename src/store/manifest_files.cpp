#include "store/manifest_files.h"

#include <array>
#include <set>

#include "base/error.h"
#include "store/blobs.h"
#include "store/file.h"
#include "store/text.h"

namespace idem {
namespace {

constexpr std::size_t kLevels = 4;
constexpr std::size_t kLargestManifest = 64 << 20;

using Parts = std::array<std::string, kLevels>;

std::string root_of(const Store& store) {
  return store.folder() + "/manifests";
}

std::string folder_of(const Store& store, const ModelName& name) {
  return fmt::format("{}/{}/{}/{}", root_of(store), name.host, name.owner, name.model);
}

std::string path_of(const Store& store, const ModelName& name) {
  return folder_of(store, name) + "/" + name.tag;
}

// Respells as many of the parts from `level` on as `folder` has, and returns the level reached.
// Two spellings of a folder may exist side by side, so each is tried.
std::size_t respell(const std::string& folder, Parts& parts, std::size_t level) {
  if (level == kLevels) return level;
  const Parts asked = parts;
  const std::string wanted = lower_case(asked[level]);
  std::size_t deepest = level;
  for (const std::string& entry : folder_entries(folder)) {
    if (lower_case(entry) != wanted) continue;
    Parts candidate = asked;
    candidate[level] = entry;
    const std::size_t reached = respell(fmt::format("{}/{}", folder, entry), candidate, level + 1);
    if (reached > deepest) {
      deepest = reached;
      parts = candidate;
    }
  }
  return deepest;
}

ModelName spelled_as_on_disk(const Store& store, const ModelName& name) {
  if (file_status(path_of(store, name))) return name;
  Parts parts = {name.host, name.owner, name.model, name.tag};
  respell(root_of(store), parts, 0);
  return {parts[0], parts[1], parts[2], parts[3]};
}

std::optional<ManifestFile> read_exactly(const Store& store, const ModelName& name) {
  const std::string path = path_of(store, name);
  const auto status = file_status(path);
  if (!status) return std::nullopt;
  const std::string text = File::for_reading(path, "the manifest").read_all(kLargestManifest);
  return ManifestFile{name, Digest::of(text), status->modified_ns, Manifest::parse(text)};
}

// `name` is the part of a model's name that leads to `path`.
void collect(const Store& store, const std::string& path, const std::string& name,
             std::size_t level, std::vector<ManifestFile>& found,
             std::vector<std::string>& problems) {
  try {
    if (level == kLevels) {
      auto file = read_exactly(store, ModelName::parse(name));
      if (!file) invalid("the manifest cannot be reached");
      found.push_back(std::move(*file));
      return;
    }
    const std::string prefix = name + std::array{"", "/", "/", ":"}[level];
    for (const std::string& entry : folder_entries(path)) {
      collect(store, fmt::format("{}/{}", path, entry), prefix + entry, level + 1, found, problems);
    }
  } catch (const Error& error) {
    problems.push_back(fmt::format("{}: {}", shown(name), error.what()));
  }
}

std::set<Digest> blobs_used_by(const Store& store, const ModelName& name) {
  std::set<Digest> digests;
  try {
    if (const auto file = read_exactly(store, name)) {
      for (const BlobLayer& layer : file->manifest.blobs()) digests.insert(layer.digest);
    }
  } catch (const Error&) {
    return {};  // A damaged manifest must be replaceable.
  }
  return digests;
}

// Ollama looks for manifests four levels down only, so it never sees idem's files at the root.
File lock_manifests(const Store& store) {
  make_folders(root_of(store));
  File lock = File::for_writing(root_of(store) + "/.idem-lock");
  lock.lock();
  return lock;
}

void remove_unused(const Store& store, std::set<Digest> digests) {
  if (digests.empty()) return;
  std::vector<std::string> problems;
  for (const ManifestFile& file : read_manifests(store, problems)) {
    for (const BlobLayer& layer : file.manifest.blobs()) digests.erase(layer.digest);
  }
  // An unreadable manifest, such as one that Ollama is still writing, might need any of them.
  if (!problems.empty()) return;
  for (const Digest& digest : digests) remove_blob(store, digest);
}

}  // namespace

std::optional<ManifestFile> read_manifest(const Store& store, const ModelName& name) {
  return read_exactly(store, spelled_as_on_disk(store, name));
}

std::vector<ManifestFile> read_manifests(const Store& store, std::vector<std::string>& problems) {
  std::vector<ManifestFile> found;
  collect(store, root_of(store), "", 0, found, problems);
  return found;
}

Orphans orphans_by_environment() {
  const std::string no_prune = lower_case(environment_value("OLLAMA_NOPRUNE"));
  const bool prunes = no_prune.empty() || no_prune == "0" || no_prune == "f" || no_prune == "false";
  return prunes ? Orphans::kRemove : Orphans::kKeep;
}

void write_manifest(const Store& store, const ModelName& name, const Manifest& manifest,
                    Orphans orphans) {
  const File lock = lock_manifests(store);
  File next = File::for_writing(root_of(store) + "/.idem-next");

  for (const BlobLayer& layer : manifest.blobs()) {
    if (!store.has_blob(layer.digest)) {
      fail(Error::Kind::kBusy, "blob {} was removed while {} was being made; try again",
           layer.digest.text(), name.display());
    }
  }
  const ModelName spelled = spelled_as_on_disk(store, name);
  std::set<Digest> replaced = blobs_used_by(store, spelled);
  next.clear();
  next.append(manifest.text());
  make_folders(folder_of(store, spelled));
  next.rename_durably(path_of(store, spelled));
  if (orphans == Orphans::kRemove) remove_unused(store, std::move(replaced));
}

void remove_unused_blobs(const Store& store, std::set<Digest> digests) {
  const File lock = lock_manifests(store);
  remove_unused(store, std::move(digests));
}

}  // namespace idem

// The manifests folder: which names exist, and how one changes.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/manifest.h"
#include "store/model_name.h"
#include "store/store.h"

namespace idem {

struct ManifestFile {
  ModelName name;  // Spelled as on disk.
  Digest digest;
  std::int64_t modified_ns = 0;
  Manifest manifest;
};

// Ignores case. Empty if there is no such model; throws if its manifest is damaged.
std::optional<ManifestFile> read_manifest(const Store& store, const ModelName& name);

// All that can be read. Each other one adds a line to `problems`.
std::vector<ManifestFile> read_manifests(const Store& store, std::vector<std::string>& problems);

enum class Orphans : std::uint8_t { kKeep, kRemove };

// kRemove, unless OLLAMA_NOPRUNE is set.
Orphans orphans_by_environment();

// Atomic: a reader, or a crash, sees the old manifest or the new one, and each has all its blobs.
// Orphans are the blobs of the old one that no manifest refers to afterwards.
void write_manifest(const Store& store, const ModelName& name, const Manifest& manifest,
                    Orphans orphans);

// Removes those of the blobs that no manifest refers to and no pull holds.
void remove_unused_blobs(const Store& store, std::set<Digest> digests);

}  // namespace idem

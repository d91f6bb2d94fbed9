#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "store/digest.h"
#include "store/downloader.h"
#include "store/pull.h"

namespace idem {

struct HubFile {
  std::string path;
  std::uint64_t size = 0;
  // A large file is known by its SHA-256, and any other by git's SHA-1.
  bool is_large = false;
  std::string hash;
};

using HubFiles = std::map<std::string, HubFile>;  // By path.

// A model repository on the Hugging Face Hub, as of the commit that was newest when this was made.
class HubRepository {
 public:
  // `name` is "user/repo". `tick` is as for Downloader.
  HubRepository(const HubSettings& settings, std::string name, std::function<void()> tick);

  const HubFiles& files() const { return files_; }

  // The whole file, checked against its hash.
  std::string read(const HubFile& file);

  // For large files. The caller checks the bytes against the digest.
  Digest digest(const HubFile& file) const;
  void stream(const HubFile& file, std::uint64_t offset, const ByteSink& sink);

 private:
  DownloadReply accepted(DownloadReply reply) const;
  [[noreturn]] void fail_gated() const;
  std::string url_of(const HubFile& file) const;

  std::string endpoint_;
  bool has_token_;
  std::string name_;
  Downloader downloader_;
  std::string commit_;
  HubFiles files_;
};

}  // namespace idem

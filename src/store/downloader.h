#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "store/pull.h"
#include "store/store.h"

namespace idem {

struct DownloadReply {
  long status = 0;
  std::map<std::string, std::string> headers;  // By lower-case name.
  std::string body;

  bool ok() const { return status == 200 || status == 206; }
  std::string header(const std::string& name) const;
};

// HTTP GET with redirects, retries and a stall limit, over connections that it keeps open. The
// token goes only to URLs under the endpoint. A refusal is returned; a network failure that
// outlasts the retries throws kFailed. For one thread.
class Downloader {
 public:
  // `tick` is called several times a second during any call, and may throw to cancel it.
  Downloader(HubSettings settings, std::function<void()> tick);

  // The whole body, which must not exceed `limit`.
  DownloadReply get(const std::string& url, std::size_t limit);

  // Hands bytes [offset, size) of the body to `sink`, each once, however often the line breaks.
  DownloadReply stream(const std::string& url, std::uint64_t offset, std::uint64_t size,
                       const ByteSink& sink);

 private:
  struct Attempt;

  Attempt request(const std::string& url, std::uint64_t offset, const ByteSink& sink);
  Attempt follow(std::string url, std::uint64_t offset, const ByteSink& sink);
  bool wait_to_retry(const Attempt& attempt, int failures) const;

  HubSettings settings_;
  std::function<void()> tick_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// Percent-encodes all but the slashes and the characters that never need it.
std::string url_path(std::string_view path);

}  // namespace idem

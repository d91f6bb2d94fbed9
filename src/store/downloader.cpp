#include "store/downloader.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "base/error.h"
#include "store/text.h"

namespace idem {
namespace {

constexpr int kMostRedirects = 10;
constexpr std::size_t kLongestRefusal = 4096;
constexpr long kLongestWaitMs = 60'000;

// What libcurl's callbacks share during one request. No exception may pass through libcurl.
struct Exchange {
  CURL* curl;
  std::uint64_t offset;
  const ByteSink& sink;
  const std::function<void()>& tick;
  DownloadReply& reply;
  std::uint64_t received = 0;
  std::exception_ptr exception;

  template <class Work>
  bool guarded(const Work& work) noexcept {
    try {
      if (!exception) work();
    } catch (...) {
      exception = std::current_exception();
    }
    return !exception;
  }

  void take_header(std::string_view line) {
    if (line.starts_with("HTTP/")) reply.headers.clear();
    const auto colon = line.find(':');
    if (colon == std::string_view::npos) return;
    reply.headers[lower_case(line.substr(0, colon))] = trimmed(line.substr(colon + 1));
  }

  void take_body(std::string_view bytes) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
    if (!reply.ok()) {
      reply.body += bytes.substr(0, kLongestRefusal - reply.body.size());
      return;
    }
    if (received == 0 && reply.status == 206 &&
        !reply.header("content-range").starts_with(fmt::format("bytes {}-", offset))) {
      fail(Error::Kind::kFailed, "the Hub sent the range {}; expected one from byte {}",
           shown(reply.header("content-range")), offset);
    }
    // A server that ignores ranges starts again from the first byte.
    const std::uint64_t repeated = reply.status == 200 && received < offset ? offset - received : 0;
    received += bytes.size();
    if (repeated < bytes.size()) sink(bytes.substr(repeated));
  }
};

template <void (Exchange::*Take)(std::string_view)>
std::size_t on_bytes(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& exchange = *static_cast<Exchange*>(context);
  return exchange.guarded([&] { (exchange.*Take)({data, size}); }) ? size : 0;
}

int on_tick(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  auto& exchange = *static_cast<Exchange*>(context);
  return exchange.guarded(exchange.tick) ? 0 : 1;
}

bool is_transient(CURLcode code) {
  switch (code) {
    case CURLE_COULDNT_CONNECT:
    case CURLE_GOT_NOTHING:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_COULDNT_RESOLVE_HOST:
      return true;
    default:
      return false;
  }
}

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (!curl) fail(Error::Kind::kFailed, "libcurl could not start");
  return curl;
}

}  // namespace

struct Downloader::Attempt {
  CURLcode code = CURLE_OK;
  DownloadReply reply;
};

std::string DownloadReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

Downloader::Downloader(HubSettings settings, std::function<void()> tick)
    : settings_(std::move(settings)),
      tick_(std::move(tick)),
      curl_(new_handle(), curl_easy_cleanup) {
  if (!settings_.endpoint.starts_with("https://") && !settings_.endpoint.starts_with("http://")) {
    invalid("HF_ENDPOINT is {}; expected a URL that starts with https:// or http://",
            shown(settings_.endpoint));
  }
  if (!std::ranges::all_of(settings_.token, [](char c) { return c > ' ' && c <= '~'; })) {
    invalid("HF_TOKEN holds a space or a character that no token has");
  }
  CURL* curl = curl_.get();
  const long stall_seconds = settings_.stall_seconds;
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "idem/" IDEM_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // One long body at a time gains nothing from HTTP/2, and would be held to its window.
  curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, stall_seconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, stall_seconds);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, &on_bytes<&Exchange::take_header>);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &on_bytes<&Exchange::take_body>);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, &on_tick);
  if (!settings_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
  if (!settings_.ca_folder.empty())
    curl_easy_setopt(curl, CURLOPT_CAPATH, settings_.ca_folder.c_str());
}

Downloader::Attempt Downloader::request(const std::string& url, std::uint64_t offset,
                                        const ByteSink& sink) {
  // The slash keeps out a longer host name or another port.
  const bool authorized = !settings_.token.empty() && url.starts_with(settings_.endpoint + "/");
  const std::string authorization = "Authorization: Bearer " + settings_.token;
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      authorized ? curl_slist_append(nullptr, authorization.c_str()) : nullptr,
      curl_slist_free_all);
  const std::string range = fmt::format("{}-", offset);

  CURL* curl = curl_.get();
  Attempt attempt;
  Exchange exchange{curl, offset, sink, tick_, attempt.reply};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_RANGE, offset > 0 ? range.c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &exchange);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  attempt.code = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
  if (exchange.exception) std::rethrow_exception(exchange.exception);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &attempt.reply.status);
  return attempt;
}

Downloader::Attempt Downloader::follow(std::string url, std::uint64_t offset,
                                       const ByteSink& sink) {
  const bool allows_plain = settings_.endpoint.starts_with("http://");
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    if (!url.starts_with("https://") && !(allows_plain && url.starts_with("http://"))) {
      fail(Error::Kind::kFailed, "the Hub pointed to a {} address; expected https",
           shown(url.substr(0, url.find(':'))));
    }
    Attempt attempt = request(url, offset, sink);
    const char* next = nullptr;
    curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &next);
    if (attempt.code != CURLE_OK || !next) return attempt;
    url = next;
  }
  fail(Error::Kind::kFailed, "the Hub redirected more than {} times", kMostRedirects);
}

// False if the attempt's reply is final. Throws if it has none and may not be repeated.
bool Downloader::wait_to_retry(const Attempt& attempt, int failures) const {
  const long status = attempt.reply.status;
  const bool answered = attempt.code == CURLE_OK;
  const bool transient =
      answered ? status == 408 || status == 429 || status >= 500 : is_transient(attempt.code);
  if (!transient || failures >= settings_.tries) {
    if (answered) return false;
    // libcurl's longer messages can hold paths and signed URLs.
    fail(Error::Kind::kFailed, "cannot download from Hugging Face: {}",
         curl_easy_strerror(attempt.code));
  }
  const long asked_seconds = std::strtol(attempt.reply.header("retry-after").c_str(), nullptr, 10);
  const long wait_ms = std::max(static_cast<long>(settings_.first_wait_ms) << (failures - 1),
                                std::clamp(asked_seconds, 0L, kLongestWaitMs / 1000) * 1000);
  for (long left = std::min(wait_ms, kLongestWaitMs); left > 0; left -= 100) {
    ::usleep(std::min(left, 100L) * 1000);
    tick_();
  }
  return true;
}

DownloadReply Downloader::get(const std::string& url, std::size_t limit) {
  for (int failures = 1;; ++failures) {
    std::string body;
    Attempt attempt = follow(url, 0, [&](std::string_view bytes) {
      if (body.size() + bytes.size() > limit) {
        fail(Error::Kind::kFailed, "the Hub sent more than the expected {} bytes", limit);
      }
      body += bytes;
    });
    if (wait_to_retry(attempt, failures)) continue;
    if (attempt.reply.ok()) attempt.reply.body = std::move(body);
    return std::move(attempt.reply);
  }
}

DownloadReply Downloader::stream(const std::string& url, std::uint64_t offset, std::uint64_t size,
                                 const ByteSink& sink) {
  for (int failures = 1;; ++failures) {
    Attempt attempt = follow(url, offset, [&](std::string_view bytes) {
      if (bytes.size() > size - offset) {
        fail(Error::Kind::kFailed, "the Hub sent more than the expected {} bytes", size);
      }
      sink(bytes);
      offset += bytes.size();
      failures = 1;
    });
    if (attempt.reply.ok() && offset == size) return std::move(attempt.reply);
    if (attempt.reply.ok() && attempt.code == CURLE_OK) attempt.code = CURLE_PARTIAL_FILE;
    if (!wait_to_retry(attempt, failures)) return std::move(attempt.reply);
  }
}

std::string url_path(std::string_view path) {
  std::string encoded;
  for (std::size_t start = 0; start <= path.size();) {
    const std::size_t end = std::min(path.find('/', start), path.size());
    const std::string part(path.substr(start, end - start));
    const std::unique_ptr<char, void (*)(void*)> escaped(
        curl_easy_escape(nullptr, part.c_str(), static_cast<int>(part.size())), curl_free);
    if (!escaped) throw std::bad_alloc();
    encoded += escaped.get();
    if (end < path.size()) encoded += '/';
    start = end + 1;
  }
  return encoded;
}

}  // namespace idem

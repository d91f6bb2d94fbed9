#include "server/api.h"

#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"
#include "server/ollama.h"

namespace idem {
namespace {

struct Route {
  std::string_view method;  // A GET route answers HEAD too.
  std::string_view path;    // A final * stands for any text.
  Right right;
  void (*handle)(Service&, Exchange&);

  bool has_path(std::string_view asked) const {
    return path.ends_with('*') ? asked.starts_with(path.substr(0, path.size() - 1)) : asked == path;
  }
  bool has_method(std::string_view asked) const {
    return asked == method || (asked == "HEAD" && method == "GET");
  }
};

constexpr auto kRoutes = std::to_array<Route>({
    {"GET", "/", Right::kProbe, ollama::root},
    {"GET", "/api/version", Right::kProbe, ollama::version},
    {"GET", "/api/info", Right::kInfer, ollama::info},
    {"GET", "/api/tags", Right::kInfer, ollama::tags},
    {"POST", "/api/generate", Right::kInfer, ollama::generate},
    {"POST", "/api/chat", Right::kInfer, ollama::chat},
    {"POST", "/api/pull", Right::kManage, ollama::pull},
    {"POST", "/api/create", Right::kManage, ollama::create},
    {"HEAD", "/api/blobs/*", Right::kManage, ollama::has_blob},
    {"POST", "/api/blobs/*", Right::kManage, ollama::add_blob},
});

int status_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::kInvalid:
      return 400;
    case Error::Kind::kNotFound:
      return 404;
    case Error::Kind::kBusy:
      return 503;
    default:
      return 500;
  }
}

// The origin has passed the guard, so it may send whichever headers it likes.
void answer_preflight(Exchange& exchange) {
  exchange.set_header("Access-Control-Allow-Methods", "GET,POST,PUT,PATCH,DELETE,HEAD,OPTIONS");
  exchange.set_header("Access-Control-Allow-Headers",
                      exchange.header("Access-Control-Request-Headers"));
  exchange.set_header("Access-Control-Max-Age", "43200");
  exchange.reply(204, "", "");
}

void dispatch(Service& service, const AccessPolicy& policy, Exchange& exchange) {
  if (const auto refusal = policy.check_source(exchange)) {
    return ollama::send_error(exchange, refusal->status, refusal->reason);
  }
  if (exchange.method() == "OPTIONS" && !exchange.header("Origin").empty()) {
    return answer_preflight(exchange);
  }
  std::string methods;
  for (const Route& route : kRoutes) {
    if (!route.has_path(exchange.path())) continue;
    if (route.has_method(exchange.method())) {
      const auto refusal = policy.check_right(exchange, route.right);
      return refusal ? ollama::send_error(exchange, refusal->status, refusal->reason)
                     : route.handle(service, exchange);
    }
    methods += fmt::format("{}{}", methods.empty() ? "" : ", ", route.method);
  }
  if (methods.empty()) return exchange.reply(404, "text/plain", "404 page not found");
  exchange.set_header("Allow", methods);
  exchange.reply(405, "text/plain", "405 method not allowed");
}

}  // namespace

void handle_request(Service& service, const AccessPolicy& policy, Exchange& exchange) {
  try {
    dispatch(service, policy, exchange);
  } catch (const Disconnected&) {
    throw;
  } catch (const Error& error) {
    ollama::send_error(exchange, status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    ollama::send_error(exchange, 500, "the server ran out of memory");
  } catch (const std::exception& error) {
    // A library's message may hold a path, so it goes only to the log.
    fmt::print(stderr, "internal error: {}\n", error.what());
    ollama::send_error(exchange, 500, "internal error; the server's log has the cause");
  }
}

}  // namespace idem

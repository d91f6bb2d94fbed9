// The two ways in which a verb reaches the routes: over HTTP, or by a call within the process.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "server/address.h"
#include "server/config.h"

namespace idem {

// Whatever a callback throws ends the call and reaches its caller.
struct ApiCall {
  std::string method;
  std::string path;
  std::string_view body;
  std::function<void(int status, std::string_view piece)> on_reply;
  // Called as the body goes out, and then at least once a second while the reply is awaited.
  std::function<void(std::uint64_t sent_bytes)> on_progress = [](std::uint64_t) {};
  int limit_seconds = 0;  // 0 waits for ever.
};

class Transport {
 public:
  virtual ~Transport() = default;

  // Returns the status, or throws kFailed if no whole reply came.
  virtual int send(const ApiCall& call) = 0;
};

std::unique_ptr<Transport> http_transport(const Address& address, const std::string& api_key);

// Opens no socket, so nobody else can reach what it serves.
std::unique_ptr<Transport> in_process_transport(ServerConfig config);

}  // namespace idem

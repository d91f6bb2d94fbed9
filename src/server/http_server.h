// HTTP/1.1 over TCP, with a thread for each connection, so that handlers may simply block.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "server/exchange.h"

namespace idem {

class HttpServer {
 public:
  using Handler = std::function<void(Exchange&)>;

  // Listens at once, or throws. Port 0 takes any free port.
  HttpServer(const std::string& host, int port);
  ~HttpServer();

  std::string address() const;  // As host:port.
  bool on_loopback() const;

  // Serves until SIGINT or SIGTERM, then hangs up on every client and waits for their handlers.
  void run(const Handler& handler);

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace idem

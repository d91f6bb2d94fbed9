// The API as the verbs use it.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "cli/transport.h"
#include "server/json.h"
#include "store/create_plan.h"

namespace idem {

// The server's errors are thrown as Errors, of kind kNotFound for a 404.
class Client {
 public:
  using ObjectSink = std::function<void(const Field&)>;

  // Uses the idem server at OLLAMA_HOST if one answers, and otherwise works in this process.
  static Client connect();
  static Client in_process(ServerConfig config);

  // `sink` gets each object of the reply as it comes. It or `while_waiting` may throw to cancel.
  void get(const std::string& path, const ObjectSink& sink);
  void post(
      const std::string& path, const Json& body, const ObjectSink& sink,
      const std::function<void()>& while_waiting = [] {});

  // Does nothing if the server has the blob.
  void upload(const Upload& file, const std::function<void(std::uint64_t)>& on_sent);

 private:
  explicit Client(std::unique_ptr<Transport> transport) : transport_(std::move(transport)) {}

  void call(ApiCall call, const ObjectSink& sink);
  bool reaches_idem();

  std::unique_ptr<Transport> transport_;
};

}  // namespace idem

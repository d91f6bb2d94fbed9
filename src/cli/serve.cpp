#include <csignal>

#include "cli/verbs.h"
#include "server/address.h"
#include "server/api.h"
#include "server/build_info.h"
#include "server/http_server.h"
#include "server/service.h"

namespace idem {

void serve_verb(const DeviceFlags& flags) {
  std::signal(SIGPIPE, SIG_IGN);
  const Address address = Address::from_environment();
  Service service(flags.config(), Store::from_environment());
  const ServerConfig& config = service.config();
  HttpServer server(address.host, address.port);
  const AccessPolicy policy{server.on_loopback(), config.origins, config.api_key};

  fmt::print(stderr, "idem {} is listening on http://{} (device {}, {} threads)\n", idem_version(),
             server.address(), config.device, config.threads);
  if (!policy.on_loopback && policy.api_key.empty()) {
    fmt::print(stderr, "warning: IDEM_API_KEY is not set, so any machine may run the models\n");
  }
  server.run([&](Exchange& exchange) { handle_request(service, policy, exchange); });
}

}  // namespace idem

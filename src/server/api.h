// The routes: guards a request, finds its handler, and turns any failure into a reply.
#pragma once

#include "server/access.h"
#include "server/exchange.h"

namespace idem {

class Service;

// Throws only what the exchange throws.
void handle_request(Service& service, const AccessPolicy& policy, Exchange& exchange);

}  // namespace idem

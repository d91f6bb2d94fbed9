// Ollama's dialect. docs/api.md describes the routes.
#pragma once

#include <string_view>

#include "server/exchange.h"
#include "server/json.h"

namespace idem {
class Service;
}

namespace idem::ollama {

// ollama_inference.cpp
void generate(Service& service, Exchange& exchange);
void chat(Service& service, Exchange& exchange);

// ollama_models.cpp
void tags(Service& service, Exchange& exchange);
void pull(Service& service, Exchange& exchange);
void create(Service& service, Exchange& exchange);
void has_blob(Service& service, Exchange& exchange);
void add_blob(Service& service, Exchange& exchange);

// ollama.cpp
void root(Service& service, Exchange& exchange);
void version(Service& service, Exchange& exchange);
void info(Service& service, Exchange& exchange);

// The body as a JSON object, whatever its Content-Type.
Json read_object(Exchange& exchange);
void send_object(Exchange& exchange, const Json& object, int status = 200);
void send_line(Exchange& exchange, const Json& object);
// Once a stream has begun, the status is lost and the error is its last line.
void send_error(Exchange& exchange, int status, std::string_view message);

}  // namespace idem::ollama

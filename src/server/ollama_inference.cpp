// /api/generate and /api/chat.
#include <climits>
#include <nlohmann/json.hpp>

#include "server/ollama.h"
#include "server/prompt.h"
#include "server/service.h"

namespace idem::ollama {
namespace {

enum class Shape : std::uint8_t { kGenerate, kChat };

std::optional<Nanoseconds> read_keep_alive(const Field& field) {
  if (!field) return std::nullopt;
  std::optional<double> seconds;
  if (field.is_text()) seconds = parse_duration(field.text());
  if (field.json().is_number()) seconds = field.json().get<double>();
  if (!seconds) field.reject("a number of seconds, or a duration with a unit such as \"10m\"");
  return keep_alive_from_seconds(*seconds);
}

CompletionRequest read_shared_fields(const Field& body) {
  body["format"].refuse("structured output");
  body["tools"].refuse("tools");
  body["think"].refuse("thinking");
  body["images"].refuse("images");
  CompletionRequest request{.model = body["model"].text(),
                            .truncate = body["truncate"].flag(),
                            .options = body["options"],
                            .keep_alive = read_keep_alive(body["keep_alive"]),
                            .trace = body["trace"].flag(),
                            .render_only = body["_debug_render_only"].flag()};
  if (const Field top = body["top_logprobs"]) {
    request.top_logprobs = static_cast<int>(top.integer(0, kMaxTopLogprobs));
  }
  request.logprobs = body["logprobs"].flag() || request.top_logprobs > 0;
  return request;
}

Json token_json(const ScoredToken& token) {
  Json object = {{"token", token.bytes}, {"logprob", shortest(token.logprob)}, {"id", token.id}};
  for (const char byte : token.bytes) object["bytes"].push_back(static_cast<unsigned char>(byte));
  for (const ScoredToken& rival : token.rivals) object["top_logprobs"].push_back(token_json(rival));
  return object;
}

// What every object of a reply has.
Json reply_object(Shape shape, const std::string& model, const Delta& delta, bool done) {
  Json object = {{"model", model}, {"created_at", format_time(unix_now())}};
  if (shape == Shape::kChat) {
    object["message"] = {{"role", "assistant"}, {"content", delta.text}};
  } else {
    object["response"] = delta.text;
  }
  object["done"] = done;
  for (const ScoredToken& token : delta.logprobs) object["logprobs"].push_back(token_json(token));
  return object;
}

void add_summary(Json& last, const Completion& completion, Nanoseconds total_ns) {
  const Result& result = completion.result;
  last["done_reason"] = result.finish == Finish::kLength ? "length" : "stop";
  last["total_duration"] = total_ns;
  last["load_duration"] = completion.load_ns;
  last["prompt_eval_count"] = result.prompt_tokens;
  last["prompt_eval_duration"] = result.prompt_ns;
  last["eval_count"] = result.generated_tokens;
  last["eval_duration"] = result.generate_ns;
  last["receipt"] = completion.receipt();
}

void answer(Service& service, Exchange& exchange, Shape shape, const CompletionRequest& request,
            bool stream) {
  const Nanoseconds began = steady_now();
  Delta unsent;
  const CompletionEvents events{
      .on_delta =
          [&](Delta delta) {
            if (stream)
              return send_line(exchange, reply_object(shape, request.model, delta, false));
            unsent.text += delta.text;
            for (ScoredToken& token : delta.logprobs) unsent.logprobs.push_back(std::move(token));
          },
      .while_waiting = [&] { exchange.check_connected(); }};

  if (request.messages.empty() && !request.raw_prompt) {
    const bool loaded = service.preload(request, events);
    Json object = reply_object(shape, request.model, unsent, true);
    object["done_reason"] = loaded ? "load" : "unload";
    return send_object(exchange, object);
  }

  const Completion completion = service.complete(request, events);
  Json last = reply_object(shape, request.model, unsent, true);
  if (completion.truncated_messages > 0) last["truncated_messages"] = completion.truncated_messages;
  if (request.render_only) {
    last["_debug_info"] = {{"rendered_template", completion.rendered_prompt}};
    return send_object(exchange, last);
  }
  add_summary(last, completion, steady_now() - began);
  if (shape == Shape::kGenerate && !request.raw_prompt) last["context"] = completion.context;
  if (request.trace) last["trace"] = completion.trace();
  if (stream) return send_line(exchange, last);
  send_object(exchange, last);
}

}  // namespace

void generate(Service& service, Exchange& exchange) {
  const Json json = read_object(exchange);
  const Field body(json);
  CompletionRequest request = read_shared_fields(body);
  try {
    ModelName::parse(request.model);
  } catch (const Error& error) {  // Ollama answers 404 here, though 400 for chat.
    fail(Error::Kind::kNotFound, "model not found: {}", error.what());
  }
  const bool raw = body["raw"].flag();
  if (raw &&
      (body["template"].is_used() || body["system"].is_used() || body["context"].is_used())) {
    invalid("raw mode does not support template, system, or context");
  }
  body["template"].refuse("Go templates");
  body["suffix"].refuse("fill-in-the-middle");
  for (const Field& token : body["context"].items()) {
    request.context.push_back(static_cast<Token>(token.integer(0, INT_MAX)));
  }

  std::string system = body["system"].text();
  std::string prompt = body["prompt"].text();
  if (!prompt.empty() && raw) {
    request.raw_prompt = std::move(prompt);
  } else if (!prompt.empty()) {
    if (!system.empty()) request.messages.push_back({"system", std::move(system)});
    request.messages.push_back({"user", std::move(prompt)});
  }
  answer(service, exchange, Shape::kGenerate, request, body["stream"].flag(true));
}

void chat(Service& service, Exchange& exchange) {
  const Json json = read_object(exchange);
  const Field body(json);
  CompletionRequest request = read_shared_fields(body);
  request.messages = read_messages(body["messages"]);
  answer(service, exchange, Shape::kChat, request, body["stream"].flag(true));
}

}  // namespace idem::ollama

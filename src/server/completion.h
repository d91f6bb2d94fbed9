// The one request type and the one event stream. A dialect only translates to and from these.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "chat/chat_template.h"
#include "engine/request.h"
#include "server/clock.h"
#include "server/json.h"
#include "server/options.h"

namespace idem {

struct CompletionRequest {
  std::string model;

  // The prompt is `context` and then one of these two.
  std::vector<ChatMessage> messages;
  std::optional<std::string> raw_prompt;
  std::vector<Token> context;
  bool truncate = false;

  Field options;  // Over the model's own. It views JSON that the dialect keeps alive.
  std::optional<Nanoseconds> keep_alive;
  bool logprobs = false;
  int top_logprobs = 0;
  bool trace = false;
  bool render_only = false;
};

struct ScoredToken {
  Token id = 0;
  std::string bytes;  // May be part of a character.
  float logprob = 0;
  std::vector<ScoredToken> rivals;
};

// The next part of an answer. The text is whole characters.
struct Delta {
  std::string text;
  std::vector<ScoredToken> logprobs;
};

// Both are called on the caller's thread, and cancel the work by throwing.
struct CompletionEvents {
  std::function<void(Delta)> on_delta;
  std::function<void()> while_waiting;
};

struct Completion {
  std::string rendered_prompt;  // For render_only, which leaves `result` and `context` empty.
  int truncated_messages = 0;
  Result result;
  std::vector<Token> context;  // The prompt and the answer.
  Nanoseconds load_ns = 0;

  std::string model_digest;
  Options options;  // As resolved: with the seed, the window and any date that was used.
  std::string device;

  // docs/api.md describes the fields.
  Json receipt() const;
  Json trace() const;
};

}  // namespace idem

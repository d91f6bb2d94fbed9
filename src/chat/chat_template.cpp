#include "chat/chat_template.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "chat/jinja/template.h"
#include "chat/jinja/text_algorithms.h"
#include "tokenizer/tokenizer.h"

namespace idem {
namespace {

using jinja::Dict;
using jinja::Runtime;
using jinja::Text;

// Templates build control tokens out of roles, as in '<|' + role + '|>'. Any other role is a
// user's text like the rest.
constexpr std::array<std::string_view, 5> kStandardRoles{"system", "developer", "user", "assistant",
                                                         "tool"};

// To continue a message, this is put after its content and the prompt is cut there. Whether the
// space survives shows whether the template trims content. `transformers` uses the same text.
constexpr std::string_view kContinueTag = "CONTINUE_FINAL_MESSAGE_TAG ";

std::string format_date(const std::tm& date) {
  return fmt::format("{:04}-{:02}-{:02}", date.tm_year + 1900, date.tm_mon + 1, date.tm_mday);
}

std::string today() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  return format_date(local);
}

std::tm midnight_of(const std::string& date) {
  std::tm time{};
  const bool parsed = strptime(date.c_str(), "%Y-%m-%d", &time) != nullptr;
  timegm(&time);  // Sets the weekday, and moves a day that does not exist into the next month.
  if (!parsed || format_date(time) != date) {
    invalid("expected a date such as 2026-01-31, but got '{}'", jinja::excerpt(date));
  }
  return time;
}

Text user_text(Runtime& runtime, std::string_view text) {
  return Text::copy(runtime, to_valid_utf8(text), true);
}

const Dict* to_value(Runtime& runtime, const ChatMessage& message, bool continued) {
  const bool is_standard = std::ranges::find(kStandardRoles, message.role) != kStandardRoles.end();
  const Text role = is_standard ? Text::borrow(message.role) : user_text(runtime, message.role);
  Text content = user_text(runtime, message.content);
  if (continued) content.append_copy(runtime, kContinueTag);
  return Dict::make(runtime, {{"role", role}, {"content", content}});
}

jinja::List to_value(Runtime& runtime, std::span<const ChatMessage> messages, bool continued) try {
  jinja::List list;
  for (const ChatMessage& message : messages) {
    list.push(runtime, to_value(runtime, message, continued && &message == &messages.back()));
  }
  return list;
} catch (const Error& error) {
  invalid("the chat is too long for its template: {}", error.what());
}

Text cut_at_continue_tag(const Text& text) {
  const std::size_t at = text.view().rfind(kContinueTag.substr(0, kContinueTag.size() - 1));
  if (at == std::string_view::npos || text.is_literal(at)) {
    invalid("the final message cannot be continued, because the chat template leaves it out");
  }
  const Text head = text.part(0, at);
  const bool trimmed = !text.view().substr(at).starts_with(kContinueTag);
  return trimmed ? jinja::strip_spaces(head, jinja::Side::kRight) : head;
}

}  // namespace

ChatEnding natural_ending(std::span<const ChatMessage> messages) {
  const bool continued = !messages.empty() && messages.back().role == "assistant";
  return continued ? ChatEnding::kContinue : ChatEnding::kNewTurn;
}

std::optional<ChatTemplate> ChatTemplate::load(const Checkpoint& checkpoint,
                                               const Tokenizer& tokenizer) {
  std::optional<std::string> source = find_source(checkpoint);
  if (!source) return std::nullopt;
  return ChatTemplate(std::move(*source), tokenizer.bos_text(), tokenizer.eos_text());
}

ChatTemplate::ChatTemplate(std::string source, std::string_view bos_text, std::string_view eos_text)
    : source_(std::move(source)),
      bos_text_(to_valid_utf8(bos_text)),
      eos_text_(to_valid_utf8(eos_text)),
      template_(std::make_shared<jinja::Template>(source_)) {}

ChatPrompt ChatTemplate::render(std::span<const ChatMessage> messages,
                                const ChatOptions& options) const {
  const std::string date = options.date.empty() ? today() : options.date;
  const bool continued = options.ending == ChatEnding::kContinue;
  Runtime runtime(midnight_of(date));
  const Dict* variables =
      Dict::make(runtime, {{"messages", to_value(runtime, messages, continued)},
                           {"add_generation_prompt", options.ending == ChatEnding::kNewTurn},
                           {"bos_token", Text::borrow(bos_text_)},
                           {"eos_token", Text::borrow(eos_text_)},
                           {"tools", jinja::None{}},
                           {"documents", jinja::None{}}});
  const Text text = template_->render(runtime, *variables);
  return {.prompt = (continued ? cut_at_continue_tag(text) : text).to_prompt(),
          .date = runtime.clock_was_read() ? std::optional(date) : std::nullopt};
}

}  // namespace idem

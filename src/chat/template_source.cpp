// Where checkpoints keep their chat templates.
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "chat/chat_template.h"
#include "formats/checkpoint.h"

namespace idem {
namespace {

constexpr std::string_view kGgufKey = "tokenizer.chat_template";

// "chat_template" is a string, or a list of {"name": ..., "template": ...}.
std::optional<std::string> source_in_json(std::string_view text, std::string_view file) {
  const auto document = nlohmann::json::parse(text, nullptr, false);
  if (!document.is_object()) invalid("{} is not a JSON object", file);
  const auto entry = document.find("chat_template");
  if (entry == document.end() || entry->is_null()) return std::nullopt;
  if (entry->is_string()) return entry->get<std::string>();
  if (entry->is_array()) {
    for (const auto& named : *entry) {
      const auto name = named.find("name");
      const auto source = named.find("template");
      if (name != named.end() && *name == "default" && source != named.end() &&
          source->is_string()) {
        return source->get<std::string>();
      }
    }
  }
  invalid("expected chat_template in {} to be a string, or a list with one named 'default'", file);
}

}  // namespace

std::optional<std::string> ChatTemplate::find_source(const Checkpoint& checkpoint) {
  if (checkpoint.format() == Checkpoint::Format::kGguf) {
    const auto source = checkpoint.settings().find<std::string_view>(kGgufKey);
    return source ? std::optional<std::string>(*source) : std::nullopt;
  }
  if (const auto source = checkpoint.document("chat_template.jinja")) return std::string(*source);
  for (const std::string_view file : {"tokenizer_config.json", "chat_template.json"}) {
    const auto text = checkpoint.document(file);
    if (!text) continue;
    if (auto source = source_in_json(*text, file)) return source;
  }
  return std::nullopt;
}

}  // namespace idem

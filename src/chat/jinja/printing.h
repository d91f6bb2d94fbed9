#pragma once

#include <optional>

#include "chat/jinja/value.h"

namespace idem::jinja {

// Python's str() and repr().
Text to_text(Runtime& runtime, const Value& value);
Text to_repr(Runtime& runtime, const Value& value);

// The options of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator = ", ";
  Text key_separator = ": ";
};

Text to_json(Runtime& runtime, const Value& value, const JsonStyle& style);

}  // namespace idem::jinja

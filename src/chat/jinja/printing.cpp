#include "chat/jinja/printing.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "chat/jinja/operators.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

// fmt's shortest form changes to an exponent where Python's does, but leaves out ".0".
std::string float_repr(double value) {
  if (std::isnan(value)) return "nan";
  const std::string digits = fmt::format("{}", value);
  return digits.find_first_of(".ei") == std::string::npos ? digits + ".0" : digits;
}

// The escapes that Python and JSON share.
std::string common_escape(char32_t code, char quote) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (code == '\\' || code == static_cast<char32_t>(quote)) return {'\\', static_cast<char>(code)};
  return "";
}

std::string python_escape(char32_t code, char quote) {
  std::string escape = common_escape(code, quote);
  if (!escape.empty() || is_printable(code)) return escape;
  const std::uint32_t number = code;
  if (number <= 0xFF) return fmt::format("\\x{:02x}", number);
  return number <= 0xFFFF ? fmt::format("\\u{:04x}", number) : fmt::format("\\U{:08x}", number);
}

std::string json_escape(char32_t code, bool ensure_ascii) {
  std::string escape = common_escape(code, '"');
  if (!escape.empty() || (code >= ' ' && (code <= '~' || !ensure_ascii))) return escape;
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  const std::uint32_t number = code;
  if (number <= 0xFFFF) return fmt::format("\\u{:04x}", number);
  return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (number >> 10), 0xDC00 + (number & 0x3FF));
}

class ReprWriter {
 public:
  explicit ReprWriter(Runtime& runtime) : runtime_(runtime) {}

  const Text& text() const { return out_; }

  void write(const Value& value) {
    const Runtime::Level level(runtime_);
    if (const auto* boolean = value.as<bool>()) return put(*boolean ? "True" : "False");
    if (value.is_integer()) return out_.append_copy(runtime_, std::to_string(value.integer()));
    if (value.is<double>()) return out_.append_copy(runtime_, float_repr(value.number()));
    if (value.is<None>()) return put("None");
    if (value.is<Undefined>()) return put("Undefined");
    if (value.is<Text>()) return write_string(value.text());
    if (const auto* list = value.as<List>()) return write_list(*list);
    if (const auto* space = value.as<Namespace>()) {
      put("<Namespace ");
      write_dict(*space->attributes);
      return put(">");
    }
    if (value.as_dict() == nullptr) value.expected("a value that can be printed");
    write_dict(value.dict());
  }

 private:
  void put(const Text& text) { out_.append(runtime_, text); }

  void write_string(const Text& text) {
    const bool use_double = text.view().find('\'') != kNowhere && text.view().find('"') == kNowhere;
    const char* quote = use_double ? "\"" : "'";
    if (text.is_markup()) put("Markup(");
    put(quote);
    put(substitute(runtime_, text, [&](char32_t code) { return python_escape(code, *quote); }));
    put(quote);
    if (text.is_markup()) put(")");
  }

  void write_list(const List& list) {
    const bool tuple = list.kind() == List::Kind::kTuple;
    put(tuple ? "(" : "[");
    for (std::size_t i = 0; i < list.size(); ++i) {
      if (i > 0) put(", ");
      write(list[i]);
    }
    put(!tuple ? "]" : list.size() == 1 ? ",)" : ")");
  }

  void write_dict(const Dict& dict) {
    put("{");
    const char* separator = "";
    for (const auto& [key, value] : dict) {
      put(std::exchange(separator, ", "));
      write(key);
      put(": ");
      write(value);
    }
    put("}");
  }

  Runtime& runtime_;
  Text out_;
};

class JsonWriter {
 public:
  JsonWriter(Runtime& runtime, const JsonStyle& style) : runtime_(runtime), style_(style) {}

  const Text& text() const { return out_; }

  void write(const Value& value) {
    const Runtime::Level level(runtime_);
    if (value.is<Text>()) return write_string(value.text());
    if (const Dict* dict = value.as_dict()) return write_dict(*dict);
    if (const auto* list = value.as<List>()) {
      return write_items("[", "]", list->size(), [&](std::size_t i) { write((*list)[i]); });
    }
    put(scalar(value));
  }

 private:
  void put(const Text& text) { out_.append(runtime_, text); }

  Text scalar(const Value& value) {
    if (value.is<None>()) return "null";
    if (const auto* boolean = value.as<bool>()) return *boolean ? "true" : "false";
    if (!value.is_number()) value.expected("a value that JSON can hold");
    if (std::isnan(value.number())) return "NaN";
    if (std::isinf(value.number())) return value.number() < 0 ? "-Infinity" : "Infinity";
    return to_repr(runtime_, value);
  }

  void write_string(const Text& text) {
    put("\"");
    put(substitute(runtime_, text,
                   [&](char32_t code) { return json_escape(code, style_.ensure_ascii); }));
    put("\"");
  }

  void write_dict(const Dict& dict) {
    std::vector<const Dict::Entry*> entries;
    entries.reserve(dict.size());
    for (const Dict::Entry& entry : dict) entries.push_back(&entry);
    if (style_.sort_keys) {
      std::ranges::stable_sort(entries,
                               [&](auto* a, auto* b) { return less(runtime_, a->key, b->key); });
    }
    write_items("{", "}", entries.size(), [&](std::size_t i) {
      const auto& [key, value] = *entries[i];
      write_string(key.is<Text>() ? key.text() : scalar(key));
      put(style_.key_separator);
      write(value);
    });
  }

  template <class WriteItem>
  void write_items(const char* open, const char* close, std::size_t count, WriteItem write_item) {
    put(open);
    ++depth_;
    for (std::size_t i = 0; i < count; ++i) {
      if (i > 0) put(style_.item_separator);
      break_line();
      write_item(i);
    }
    --depth_;
    if (count > 0) break_line();
    put(close);
  }

  void break_line() {
    if (!style_.indent) return;
    put("\n");
    out_.append_repeated(runtime_, *style_.indent, depth_);
  }

  Runtime& runtime_;
  const JsonStyle& style_;
  Text out_;
  int depth_ = 0;
};

}  // namespace

Text to_text(Runtime& runtime, const Value& value) {
  if (const auto* text = value.as<Text>()) return *text;
  return value.is<Undefined>() ? Text() : to_repr(runtime, value);
}

Text to_repr(Runtime& runtime, const Value& value) {
  ReprWriter writer(runtime);
  writer.write(value);
  return writer.text();
}

Text to_json(Runtime& runtime, const Value& value, const JsonStyle& style) {
  JsonWriter writer(runtime, style);
  writer.write(value);
  return writer.text();
}

}  // namespace idem::jinja

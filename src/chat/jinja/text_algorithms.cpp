#include "chat/jinja/text_algorithms.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/utf8.h"

namespace idem::jinja {
namespace {

utf8proc_category_t category(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

template <class Matches>
Text strip_while(const Text& text, Side side, Matches matches) {
  std::string_view rest = text.view();
  while (side != Side::kRight && !rest.empty()) {
    const Utf8Character first = first_character(rest);
    if (!matches(first.code, rest.substr(0, first.size))) break;
    rest.remove_prefix(first.size);
  }
  const std::size_t begin = text.size() - rest.size();
  while (side != Side::kLeft && !rest.empty()) {
    const Utf8Character last = last_character(rest);
    if (!matches(last.code, rest.substr(rest.size() - last.size))) break;
    rest.remove_suffix(last.size);
  }
  return text.part(begin, begin + rest.size());
}

List reversed(Runtime& runtime, const List& list) {
  List result;
  for (std::size_t i = list.size(); i-- > 0;) result.push(runtime, list[i]);
  return result;
}

List split_at_spaces(Runtime& runtime, Text rest, std::int64_t limit, Side from) {
  runtime.spend(rest.size());
  List words;
  while (!(rest = strip_spaces(rest, from)).empty()) {
    if (limit-- == 0) {
      words.push(runtime, rest);
      break;
    }
    const Text others =
        strip_while(rest, from, [](char32_t code, std::string_view) { return !is_space(code); });
    words.push(runtime, from == Side::kLeft ? rest.part(0, rest.size() - others.size())
                                            : rest.from(others.size()));
    rest = others;
  }
  return words;
}

List split_at(Runtime& runtime, const Text& text, std::string_view separator, std::int64_t limit,
              Side from) {
  if (separator.empty()) invalid("expected a separator, but got an empty string");
  List parts;
  Text rest = text;
  for (; limit != 0; --limit) {
    const std::size_t at = from == Side::kLeft ? find(runtime, rest.view(), separator)
                                               : find_last(runtime, rest.view(), separator);
    if (at == kNowhere) break;
    const Text before = rest.part(0, at);
    const Text after = rest.from(at + separator.size());
    parts.push(runtime, from == Side::kLeft ? before : after);
    rest = from == Side::kLeft ? after : before;
  }
  parts.push(runtime, rest);
  return parts;
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

}  // namespace

bool is_space(char32_t code) {
  if (code == '\t' || code == 0x1F || is_line_break(code)) return true;
  return code < 0x80 ? code == ' ' : category(code) == UTF8PROC_CATEGORY_ZS;
}

bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) {
  return category(code) == UTF8PROC_CATEGORY_ND;
}

bool is_lower(char32_t code) {
  return category(code) == UTF8PROC_CATEGORY_LL;
}

bool is_upper(char32_t code) {
  return category(code) == UTF8PROC_CATEGORY_LU;
}

bool is_printable(char32_t code) {
  // The categories from letters to symbols; the rest are separators, controls and unassigned.
  return code == ' ' ||
         (category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_SO);
}

std::size_t count_characters(Runtime& runtime, std::string_view text) {
  runtime.spend_on_bytes(text.size());
  return text.size() - std::ranges::count_if(text, is_utf8_continuation);
}

std::size_t offset_of_character(Runtime& runtime, std::string_view text, std::size_t index) {
  std::size_t offset = 0;
  while (offset < text.size() && (is_utf8_continuation(text[offset]) || index-- > 0)) ++offset;
  runtime.spend_on_bytes(offset);
  return offset;
}

List characters(Runtime& runtime, const Text& text) {
  List list;
  for (std::size_t at = 0; at < text.size();) {
    const Text character = text.character_at(at);
    list.push(runtime, character);
    at += character.size();
  }
  return list;
}

std::size_t find(Runtime& runtime, std::string_view text, std::string_view needle) {
  // Unlike string_view::find, memmem is linear on any input.
  const void* match = memmem(text.data(), text.size(), needle.data(), needle.size());
  const std::size_t at =
      match != nullptr ? static_cast<const char*>(match) - text.data() : kNowhere;
  runtime.spend(1 + (std::min(at, text.size()) + needle.size()) / 2);
  return at;
}

std::size_t find_last(Runtime& runtime, std::string_view text, std::string_view needle) {
  if (needle.size() > text.size()) return kNowhere;
  // Searches ever longer tails backwards, so the cost follows the distance from the end.
  const std::string backwards(needle.rbegin(), needle.rend());
  for (std::size_t size = 2 * needle.size() + 64;; size *= 2) {
    const std::string tail(text.rbegin(), text.rbegin() + std::min(size, text.size()));
    const std::size_t at = find(runtime, tail, backwards);
    if (at != kNowhere) return text.size() - at - needle.size();
    if (size >= text.size()) return kNowhere;
  }
}

Text strip_spaces(const Text& text, Side side) {
  return strip_while(text, side, [](char32_t code, std::string_view) { return is_space(code); });
}

Text strip(Runtime& runtime, const Text& text, const Value& set, Side side) {
  return strip_while(text, side, [&](char32_t code, std::string_view bytes) {
    runtime.spend();
    return set.is<None>() ? is_space(code) : find(runtime, set.text().view(), bytes) != kNowhere;
  });
}

List split(Runtime& runtime, const Text& text, const Value& separator, std::int64_t limit,
           Side from) {
  if (limit < 0) limit = INT64_MAX;
  const List parts = separator.is<None>()
                         ? split_at_spaces(runtime, text, limit, from)
                         : split_at(runtime, text, separator.text().view(), limit, from);
  return from == Side::kLeft ? parts : reversed(runtime, parts);
}

List split_lines(Runtime& runtime, const Text& text, bool keep_ends) {
  runtime.spend(text.size());
  List lines;
  std::size_t begin = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view rest = text.view().substr(at);
    const Utf8Character character = first_character(rest);
    const std::size_t next = at + (rest.starts_with("\r\n") ? 2 : character.size);
    if (is_line_break(character.code)) {
      lines.push(runtime, text.part(begin, keep_ends ? next : at));
      begin = next;
    }
    at = next;
  }
  if (begin < text.size()) lines.push(runtime, text.from(begin));
  return lines;
}

Text replace(Runtime& runtime, const Text& text, const Text& old, const Text& with,
             std::int64_t limit) {
  if (!old.empty()) return join(runtime, split(runtime, text, old, limit, Side::kLeft), with);
  // An empty string is found before every character, and at the end.
  Text result;
  std::size_t at = 0;
  for (std::int64_t done = 0; done != limit; ++done) {
    result.append(runtime, with);
    if (at == text.size()) break;
    result.append(runtime, text.character_at(at));
    at += text.character_at(at).size();
  }
  result.append(runtime, text.from(at));
  return result;
}

Text join(Runtime& runtime, const List& items, const Text& separator) {
  Text result;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) result.append(runtime, separator);
    result.append(runtime, items[i].text());
  }
  return result;
}

Text pad(Runtime& runtime, const Text& text, std::int64_t width, const Text& fill, Side side) {
  const auto length = static_cast<std::int64_t>(count_characters(runtime, text.view()));
  if (width <= length) return text;
  const std::int64_t missing = width - length;
  std::int64_t left = side == Side::kLeft ? missing : 0;
  if (side == Side::kBoth) left = missing / 2;
  Text result;
  result.append_repeated(runtime, fill, left);
  result.append(runtime, text);
  result.append_repeated(runtime, fill, missing - left);
  return result;
}

Text center(Runtime& runtime, const Text& text, std::int64_t width, const Text& fill) {
  // At an odd width, str.center puts the spare character of padding on the left.
  const std::size_t length = count_characters(runtime, text.view());
  if (width <= 0 || width % 2 == 0 || length % 2 != 0) {
    return pad(runtime, text, width, fill, Side::kBoth);
  }
  return pad(runtime, pad(runtime, text, width - 1, fill, Side::kBoth), width, fill, Side::kLeft);
}

Text change_case(Runtime& runtime, const Text& text, Case to) {
  bool raise = to != Case::kLower;
  return substitute(runtime, text, [&](char32_t code) {
    const auto point = static_cast<utf8proc_int32_t>(code);
    std::string changed;
    if (raise && code == U'ß') {
      changed = to == Case::kUpper ? "SS" : "Ss";
    } else if (const auto other = raise ? utf8proc_toupper(point) : utf8proc_tolower(point);
               other != point) {
      append_utf8(changed, static_cast<char32_t>(other));
    }
    raise = to == Case::kUpper || (to == Case::kTitle && !is_lower(code) && !is_upper(code));
    return changed;
  });
}

Text substitute(Runtime& runtime, const Text& text,
                const std::function<std::string(char32_t)>& escape) {
  runtime.spend(text.size());
  Text result;
  std::size_t begin = 0;
  for (std::size_t at = 0; at < text.size();) {
    const Utf8Character character = first_character(text.view().substr(at));
    if (const std::string escaped = escape(character.code); !escaped.empty()) {
      result.append(runtime, text.part(begin, at));
      result.append_copy(runtime, escaped, text.is_literal(at));
      begin = at + character.size;
    }
    at += character.size;
  }
  result.append(runtime, text.from(begin));
  return result;
}

Text escape_html(Runtime& runtime, const Text& text) {
  if (text.is_markup()) return text;
  const auto entity = [](char32_t code) -> std::string {
    if (code == '&') return "&amp;";
    if (code == '<') return "&lt;";
    if (code == '>') return "&gt;";
    if (code == '\'') return "&#39;";
    return code == '"' ? "&#34;" : "";
  };
  return substitute(runtime, text, entity).with_markup(true);
}

}  // namespace idem::jinja

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

using enum Side;

template <Side side>
Value strip_method(const Call& call) {
  const auto [set] = call.bind({{"chars", None{}}});
  return strip(call.runtime, call.self.text(), set, side);
}

template <Side from>
Value split_method(const Call& call) {
  const auto [separator, limit] = call.bind({{"sep", None{}}, {"maxsplit", -1}});
  return split(call.runtime, call.self.text(), separator, limit.integer(), from);
}

template <Side from>
Value partition(const Call& call) {
  const auto [separator] = call.bind({{"sep"}});
  const Text& text = call.self.text();
  const List parts = split(call.runtime, text, separator.text(), 1, from);
  if (parts.size() == 1) {
    return List::tuple(call.runtime, {from == kLeft ? text : "", "", from == kLeft ? "" : text});
  }
  const Text found = text.part(parts[0].text().size(), text.size() - parts[1].text().size());
  return List::tuple(call.runtime, {parts[0], found, parts[1]});
}

Value splitlines(const Call& call) {
  const auto [keep_ends] = call.bind({{"keepends", false}});
  return split_lines(call.runtime, call.self.text(), keep_ends.truthy());
}

// The arguments of the methods that search: what for, and in which part of the string.
struct Search {
  Value needle;
  std::string_view text;
};

Search bind_search(const Call& call) {
  const auto [needle, start, end] = call.bind({{"sub"}, {"start", None{}}, {"end", None{}}});
  if (start.is<None>() && end.is<None>()) return {needle, call.self.text().view()};
  return {needle, get_slice(call.runtime, call.self, start, end, None{}).text().view()};
}

bool has_affix(Runtime& runtime, std::string_view text, const Value& affix, Side side) {
  const std::string_view bytes = affix.text().view();
  runtime.spend_on_bytes(bytes.size());
  return side == kLeft ? text.starts_with(bytes) : text.ends_with(bytes);
}

template <Side side>
Value starts_or_ends_with(const Call& call) {
  const auto [needle, text] = bind_search(call);
  if (!needle.is<List>()) return has_affix(call.runtime, text, needle, side);
  for (const Value affix : *needle.as<List>()) {
    if (has_affix(call.runtime, text, affix, side)) return true;
  }
  return false;
}

template <Side side>
Value remove_affix(const Call& call) {
  const auto [affix] = call.bind({{"affix"}});
  const Text& text = call.self.text();
  if (!has_affix(call.runtime, text.view(), affix, side)) return text;
  const std::size_t size = affix.text().size();
  return side == kLeft ? text.from(size) : text.part(0, text.size() - size);
}

template <Side from>
Value find_substring(const Call& call) {
  const auto [needle, text] = bind_search(call);
  const std::size_t at = from == kLeft ? find(call.runtime, text, needle.text().view())
                                       : find_last(call.runtime, text, needle.text().view());
  if (at == kNowhere) return -1;
  return count_characters(call.runtime, {call.self.text().view().begin(), text.begin() + at});
}

template <Side from>
Value index_of(const Call& call) {
  const Value at = find_substring<from>(call);
  if (at.integer() < 0) invalid("'{}' did not find the substring", call.name);
  return at;
}

Value count(const Call& call) {
  const auto [needle, text] = bind_search(call);
  if (needle.text().empty()) return count_characters(call.runtime, text) + 1;
  return split(call.runtime, Text::borrow(text), needle, -1, kLeft).size() - 1;
}

Value replace_method(const Call& call) {
  const auto [old, with, limit] = call.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(call.runtime, call.self.text(), old.text(), with.text(), limit.integer());
}

Value join_method(const Call& call) {
  const auto [items] = call.bind({{"iterable"}});
  return join(call.runtime, items_of(call.runtime, items), call.self.text());
}

template <Side side>
Value justify(const Call& call) {
  const auto [width, fill] = call.bind({{"width"}, {"fillchar", " "}});
  if (side == kBoth) return center(call.runtime, call.self.text(), width.integer(), fill.text());
  return pad(call.runtime, call.self.text(), width.integer(), fill.text(), side);
}

Value zfill(const Call& call) {
  const auto [width] = call.bind({{"width"}});
  const Text& text = call.self.text();
  const int sign = text.view().starts_with('-') || text.view().starts_with('+') ? 1 : 0;
  const std::int64_t rest = std::max<std::int64_t>(width.integer(), 0) - sign;
  Text result = text.part(0, sign);
  result.append(call.runtime, pad(call.runtime, text.from(sign), rest, "0", kLeft));
  return result;
}

template <Case to>
Value case_method(const Call& call) {
  return change_case(call.runtime, call.only_self().text(), to);
}

template <class Matches>
bool has_character(const Call& call, Matches matches) {
  for (std::string_view rest = call.only_self().text().view(); !rest.empty();) {
    call.runtime.spend();
    const Utf8Character character = first_character(rest);
    if (matches(character.code)) return true;
    rest.remove_prefix(character.size);
  }
  return false;
}

template <bool (*... classes)(char32_t)>
Value consists_of(const Call& call) {
  return call.self.truthy() &&
         !has_character(call, [](char32_t code) { return !(classes(code) || ...); });
}

template <bool (*wanted)(char32_t), bool (*unwanted)(char32_t)>
Value has_only_case(const Call& call) {
  return has_character(call, wanted) && !has_character(call, unwanted);
}

}  // namespace

const Builtins& string_methods() {
  static const Builtins kMethods{
      {"capitalize", case_method<Case::kCapitalized>},
      {"center", justify<kBoth>},
      {"count", count},
      {"endswith", starts_or_ends_with<kRight>},
      {"find", find_substring<kLeft>},
      {"format", [](const Call& call) -> Value { return format_braces(call); }},
      {"index", index_of<kLeft>},
      {"isalnum", consists_of<is_letter, is_digit>},
      {"isalpha", consists_of<is_letter>},
      {"isdecimal", consists_of<is_digit>},
      {"isdigit", consists_of<is_digit>},
      {"islower", has_only_case<is_lower, is_upper>},
      {"isspace", consists_of<is_space>},
      {"isupper", has_only_case<is_upper, is_lower>},
      {"join", join_method},
      {"ljust", justify<kRight>},
      {"lower", case_method<Case::kLower>},
      {"lstrip", strip_method<kLeft>},
      {"partition", partition<kLeft>},
      {"removeprefix", remove_affix<kLeft>},
      {"removesuffix", remove_affix<kRight>},
      {"replace", replace_method},
      {"rfind", find_substring<kRight>},
      {"rindex", index_of<kRight>},
      {"rjust", justify<kLeft>},
      {"rpartition", partition<kRight>},
      {"rsplit", split_method<kRight>},
      {"rstrip", strip_method<kRight>},
      {"split", split_method<kLeft>},
      {"splitlines", splitlines},
      {"startswith", starts_or_ends_with<kLeft>},
      {"strip", strip_method<kBoth>},
      {"title", case_method<Case::kTitle>},
      {"upper", case_method<Case::kUpper>},
      {"zfill", zfill},
  };
  return kMethods;
}

}  // namespace idem::jinja

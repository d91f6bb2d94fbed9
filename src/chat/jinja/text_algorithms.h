// Python's string algorithms. All take linear time and carry the marks of literal bytes along.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "chat/jinja/value.h"

namespace idem::jinja {

inline constexpr std::size_t kNowhere = std::string_view::npos;

enum class Side : std::uint8_t { kLeft, kRight, kBoth };
enum class Case : std::uint8_t { kLower, kUpper, kCapitalized, kTitle };

bool is_space(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_lower(char32_t code);
bool is_upper(char32_t code);
bool is_printable(char32_t code);

std::size_t count_characters(Runtime& runtime, std::string_view text);
// Where the character with this index begins, or the text's size if there are fewer.
std::size_t offset_of_character(Runtime& runtime, std::string_view text, std::size_t index);
List characters(Runtime& runtime, const Text& text);

// Byte offsets, or kNowhere.
std::size_t find(Runtime& runtime, std::string_view text, std::string_view needle);
std::size_t find_last(Runtime& runtime, std::string_view text, std::string_view needle);

Text strip_spaces(const Text& text, Side side);
// `set` is a string of characters, or none for white space.
Text strip(Runtime& runtime, const Text& text, const Value& set, Side side);

// `separator` is a string, or none for runs of white space. A negative limit is no limit.
List split(Runtime& runtime, const Text& text, const Value& separator, std::int64_t limit,
           Side from);
List split_lines(Runtime& runtime, const Text& text, bool keep_ends);
Text replace(Runtime& runtime, const Text& text, const Text& old, const Text& with,
             std::int64_t limit);
// The items are strings.
Text join(Runtime& runtime, const List& items, const Text& separator);
// Adds `fill` on the given side until there are `width` characters.
Text pad(Runtime& runtime, const Text& text, std::int64_t width, const Text& fill, Side side);
Text center(Runtime& runtime, const Text& text, std::int64_t width, const Text& fill);
Text change_case(Runtime& runtime, const Text& text, Case to);

// Puts `escape(code)` in place of each character for which it is not empty.
Text substitute(Runtime& runtime, const Text& text,
                const std::function<std::string(char32_t)>& escape);

Text escape_html(Runtime& runtime, const Text& text);

}  // namespace idem::jinja

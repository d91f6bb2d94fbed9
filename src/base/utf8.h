#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace idem {

// U+FFFD, which stands for bytes that are not UTF-8.
inline constexpr std::string_view kReplacementCharacter = "\xEF\xBF\xBD";

// The start of a text: one character, or the longest run of bytes that could begin one (at least
// one byte), which Unicode recommends replacing as a unit.
struct Utf8Character {
  char32_t code;  // U+FFFD unless valid.
  std::size_t size;
  bool valid;
};

// `text` is not empty.
Utf8Character first_character(std::string_view text);

// `text` is valid and not empty.
Utf8Character last_character(std::string_view text);

void append_utf8(std::string& text, char32_t code);

bool is_valid_utf8(std::string_view text);

// The text with U+FFFD for each ill-formed sequence, as Python and browsers decode it.
std::string to_valid_utf8(std::string_view text);

// How many bytes at the end, 0 to 3, begin a character that more bytes could complete.
std::size_t incomplete_utf8_suffix(std::string_view text);

inline bool is_utf8_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

}  // namespace idem

#include "base/utf8.h"

#include <algorithm>

namespace idem {
namespace {

// The size of the character that a byte begins, or 0 if it begins none.
std::size_t size_from_lead(unsigned char lead) {
  if (lead < 0x80) return 1;
  if (lead < 0xC2) return 0;
  if (lead < 0xE0) return 2;
  if (lead < 0xF0) return 3;
  return lead < 0xF5 ? 4 : 0;
}

// The second byte rules out overlong forms, surrogates and codes past U+10FFFF.
bool may_follow(unsigned char lead, unsigned char second) {
  switch (lead) {
    case 0xE0:
      return second >= 0xA0;
    case 0xED:
      return second < 0xA0;
    case 0xF0:
      return second >= 0x90;
    case 0xF4:
      return second < 0x90;
    default:
      return true;
  }
}

std::size_t valid_prefix(std::string_view text) {
  std::size_t at = 0;
  while (at < text.size()) {
    const Utf8Character character = first_character(text.substr(at));
    if (!character.valid) break;
    at += character.size;
  }
  return at;
}

// Where the last character begins, looking back no further than a character is long.
std::size_t last_lead(std::string_view text) {
  std::size_t at = text.size() - 1;
  while (at > 0 && text.size() - at < 4 && is_utf8_continuation(text[at])) --at;
  return at;
}

}  // namespace

Utf8Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t size = size_from_lead(lead);
  if (size == 1) return {lead, 1, true};
  char32_t code = lead & (0x7FU >> size);
  std::size_t at = 1;
  for (; at < std::min(size, text.size()); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if (!is_utf8_continuation(text[at]) || (at == 1 && !may_follow(lead, byte))) break;
    code = code << 6 | (byte & 0x3FU);
  }
  return {at == size ? code : U'\uFFFD', at, at == size};
}

Utf8Character last_character(std::string_view text) {
  return first_character(text.substr(last_lead(text)));
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int following = 1 + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  text += static_cast<char>(0xFF80U >> following | code >> (6 * following));
  for (int shift = 6 * (following - 1); shift >= 0; shift -= 6) {
    text += static_cast<char>(0x80U | (code >> shift & 0x3FU));
  }
}

bool is_valid_utf8(std::string_view text) {
  return valid_prefix(text) == text.size();
}

std::string to_valid_utf8(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  while (true) {
    const std::size_t good = valid_prefix(text);
    result += text.substr(0, good);
    text.remove_prefix(good);
    if (text.empty()) return result;
    result += kReplacementCharacter;
    text.remove_prefix(first_character(text).size);
  }
}

std::size_t incomplete_utf8_suffix(std::string_view text) {
  if (text.empty()) return 0;
  const std::string_view tail = text.substr(last_lead(text));
  const bool cut = tail.size() < size_from_lead(static_cast<unsigned char>(tail[0]));
  return cut && first_character(tail).size == tail.size() ? tail.size() : 0;
}

}  // namespace idem

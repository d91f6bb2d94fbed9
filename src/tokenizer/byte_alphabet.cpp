#include "tokenizer/byte_alphabet.h"

#include <array>

#include "base/utf8.h"

namespace idem {
namespace {

struct Alphabet {
  std::array<char32_t, 256> code_of{};
  std::array<int, 256 + 68> byte_of{};
};

constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  alphabet.byte_of.fill(-1);
  char32_t spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool printable = (byte > ' ' && byte <= '~') || (byte > 0xA0 && byte != 0xAD);
    const char32_t code = printable ? static_cast<char32_t>(byte) : spare++;
    alphabet.code_of[byte] = code;
    alphabet.byte_of[code] = byte;
  }
  return alphabet;
}();

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    append_utf8(spelling, kAlphabet.code_of[static_cast<unsigned char>(byte)]);
  }
  return spelling;
}

void append_spelt_bytes(std::string& bytes, std::string_view spelling) {
  const std::size_t start = bytes.size();
  for (std::string_view rest = spelling; !rest.empty();) {
    const Utf8Character character = first_character(rest);
    if (character.code >= kAlphabet.byte_of.size() || kAlphabet.byte_of[character.code] < 0) {
      bytes.resize(start);
      bytes += spelling;
      return;
    }
    bytes += static_cast<char>(kAlphabet.byte_of[character.code]);
    rest.remove_prefix(character.size);
  }
}

}  // namespace idem

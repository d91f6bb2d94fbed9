// GPT-2's way to spell any bytes as printable characters: a printable Latin-1 byte stands for
// itself, and the other 68 take the codes from U+0100 on, in order.
#pragma once

#include <string>
#include <string_view>

namespace idem {

std::string spell_bytes(std::string_view bytes);

// Appends the bytes that `spelling` stands for, or itself if it is not in the alphabet.
void append_spelt_bytes(std::string& bytes, std::string_view spelling);

}  // namespace idem

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace idem::jinja {

struct Lexeme {
  enum class Kind : std::uint8_t {
    kData,  // Text between tags, with white space already trimmed.
    kPrintBegin,
    kBlockBegin,
    kTagEnd,
    kName,
    kString,  // Its escapes are decoded.
    kNumber,
    kSymbol,
    kEnd,
  };

  Kind kind;
  int line;
  std::string text;
};

// Cuts a template as Jinja does with trim_blocks and lstrip_blocks on. The last lexeme is kEnd.
std::vector<Lexeme> lex(std::string_view source);

[[noreturn]] void fail_at(int line, std::string_view message);

}  // namespace idem::jinja

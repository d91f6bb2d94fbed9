#pragma once

#include <span>
#include <string>

#include "base/token.h"
#include "tokenizer/tokenizer.h"

namespace idem {

// Turns one stream of tokens into text. Every result is valid UTF-8 and holds whole characters;
// bytes that can form none become U+FFFD. The tokenizer must outlive it.
class StreamDecoder {
 public:
  // `prompt` is what the stream continues. If it is empty or only the BOS, the stream begins a
  // text and loses SentencePiece's leading space; otherwise that space is a real one.
  explicit StreamDecoder(const Tokenizer& tokenizer, std::span<const Token> prompt = {},
                         ControlTokens control = ControlTokens::kHide);

  // The characters that this token completes, which may be none.
  std::string push(Token token);

  // U+FFFD if the stream stopped inside a character, and otherwise nothing.
  std::string finish();

 private:
  const Tokenizer* tokenizer_;
  ControlTokens control_;
  bool strip_space_;
  std::string pending_;  // The first bytes of a character.
};

}  // namespace idem

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "tokenizer/prompt_text.h"

namespace idem {

class Checkpoint;
struct TokenizerSpec;

// Whether control tokens, such as <|im_start|>, appear in decoded text.
enum class ControlTokens : std::uint8_t { kHide, kShow };

// Text to tokens and back. Immutable, so any number of threads may share one. It keeps no
// reference to what it was made from.
class Tokenizer {
 public:
  // Reads GGUF metadata, or tokenizer.json and the files beside it. Throws an Error that names any
  // setting which would change the ids and is not supported.
  explicit Tokenizer(const Checkpoint& checkpoint);
  explicit Tokenizer(const TokenizerSpec& spec);
  Tokenizer(Tokenizer&& other) noexcept;
  Tokenizer& operator=(Tokenizer&& other) noexcept;
  ~Tokenizer();

  // The text's own tokens, with no BOS added, in near-linear time. A control token is recognised
  // unless its text overlaps a `literal` range (ascending, not overlapping); the ranges change
  // nothing else. Each ill-formed UTF-8 sequence counts as U+FFFD.
  std::vector<Token> encode(std::string_view text, std::span<const ByteRange> literal = {}) const;

  // What a model is fed: encode(), led by the BOS if the model wants one and the text has none.
  std::vector<Token> encode_prompt(const PromptText& prompt) const;

  // The same, or nothing if that is more than `limit` tokens. It stops as soon as that is certain.
  std::optional<std::vector<Token>> encode_prompt(const PromptText& prompt,
                                                  std::size_t limit) const;

  // Valid UTF-8 for tokens that begin a text. StreamDecoder does the same a token at a time.
  std::string decode(std::span<const Token> tokens,
                     ControlTokens control = ControlTokens::kShow) const;

  // A token's raw bytes, which may be part of a character. A control token gives its text. A model
  // may have more logits than size(), so an id outside the vocabulary gives nothing.
  std::string_view bytes(Token token) const;

  int size() const;
  bool is_control(Token token) const;

  // The tokens that end an answer, ascending.
  std::span<const Token> end_tokens() const;
  bool is_end(Token token) const;

  std::optional<Token> bos() const;
  std::optional<Token> eos() const;
  bool adds_bos() const;

  // For a template's bos_token and eos_token. Empty when the model has none.
  std::string_view bos_text() const;
  std::string_view eos_text() const;

  // Whether a text's first space is an artefact of encoding, as in SentencePiece.
  bool strips_leading_space() const;

 private:
  struct Parts;
  std::unique_ptr<const Parts> parts_;
};

}  // namespace idem

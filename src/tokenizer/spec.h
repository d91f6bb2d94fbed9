// A tokenizer as plain data, which both file formats are read into. Encoding runs in this order:
//
//   added tokens -> normalizers -> normalized added tokens -> pre-tokenizers -> merges
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace idem {

class Checkpoint;

// U+2581, which SentencePiece writes for a space.
inline constexpr std::string_view kSpaceMark = "\xE2\x96\x81";

enum class TokenKind : std::uint8_t {
  kNormal,
  kByte,     // <0x41>
  kUnused,   // Pads the vocabulary, and has no text.
  kAdded,    // Spelt as plain text, even in a byte-level vocabulary.
  kMarker,   // Never made from users' text, but shown in an answer.
  kControl,  // Never made from users' text, and hidden in an answer.
};

inline bool is_reserved(TokenKind kind) {
  return kind == TokenKind::kMarker || kind == TokenKind::kControl;
}

// A token that is found in the text whole, before any splitting.
struct AddedToken {
  Token id = 0;
  bool lstrip = false;      // It swallows the white space before it.
  bool rstrip = false;      // It swallows the white space after it.
  bool normalized = false;  // It is looked for after the normalizers have run.
};

struct PatternSpec {
  std::string text;  // In Oniguruma's syntax, as in tokenizer.json.
  bool is_regex = true;
};

struct NormalizerStep {
  enum class Kind : std::uint8_t { kNfc, kNfd, kNfkc, kNfkd, kLowercase, kPrepend, kReplace };

  Kind kind = Kind::kNfc;
  std::string content;  // What kPrepend and kReplace write.
  PatternSpec pattern;  // What kReplace looks for.
};

struct PreTokenizerStep {
  enum class Kind : std::uint8_t {
    kSplit,
    kPrefix,       // Puts `prefix` before each word that lacks it.
    kPrefixFirst,  // The same, for only the word that begins the whole text.
    kMarkSpaces,   // Writes kSpaceMark for each space.
    kSpellBytes,   // Writes each byte in the byte-level alphabet.
  };
  // What kSplit does with a match.
  enum class Match : std::uint8_t { kIsolate, kRemove, kJoinPrevious, kJoinNext, kJoinMatches };

  Kind kind = Kind::kSplit;
  PatternSpec pattern;
  Match match = Match::kIsolate;
  bool invert = false;  // What lies between the pattern's matches counts as the matches.
  std::string prefix;
};

struct Merge {
  std::string_view left;
  std::string_view right;
};

struct TokenizerSpec {
  std::shared_ptr<const void> storage;  // Keeps the views below alive.

  std::vector<std::string_view> pieces;  // By token, as the file spells them.
  std::vector<TokenKind> kinds;          // By token.
  std::vector<AddedToken> added;

  std::vector<NormalizerStep> normalizers;
  std::vector<PreTokenizerStep> pre_tokenizers;

  std::vector<Merge> merges;   // The earliest is made first.
  std::vector<float> scores;   // By token, in place of merges. The highest is made first.
  bool ignore_merges = false;  // A word that is a token is not taken apart.

  // A character outside the vocabulary becomes byte tokens, or else `unknown`, or else nothing.
  bool byte_fallback = false;
  std::optional<Token> unknown;
  bool fuse_unknown = false;

  bool byte_level = false;    // Pieces are spelt in the byte-level alphabet.
  bool marks_spaces = false;  // kSpaceMark in a piece decodes as a space.
  bool strips_leading_space = false;

  std::optional<Token> bos;
  std::optional<Token> eos;
  bool adds_bos = false;
  std::vector<Token> ends;  // Ascending, once read_tokenizer_spec() is done.
};

// The spec may refer to the checkpoint's memory.
TokenizerSpec read_tokenizer_spec(const Checkpoint& checkpoint);

}  // namespace idem

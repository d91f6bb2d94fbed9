#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "tokenizer/spec.h"

namespace idem {

// Each token's piece, as the file spells it, and the bytes that it stands for. All text is in one
// buffer and the index is one flat table, since a string and a node for each token load slowly.
class Vocabulary {
 public:
  static constexpr Token kMissing = -1;

  explicit Vocabulary(const TokenizerSpec& spec);

  int size() const { return static_cast<int>(kinds_.size()); }
  bool contains(Token token) const { return token >= 0 && token < size(); }

  TokenKind kind(Token token) const { return kinds_[token]; }
  std::string_view piece(Token token) const { return part(2 * static_cast<std::size_t>(token)); }
  std::string_view bytes(Token token) const {
    return part(2 * static_cast<std::size_t>(token) + 1);
  }

  // The last token with this piece, or kMissing.
  Token find(std::string_view piece) const { return slots_[slot_of(piece, hash(piece))].token; }

 private:
  struct Slot {
    std::uint32_t check = 0;  // More bits of the hash, which spare most comparisons of text.
    Token token = kMissing;
  };

  static std::uint64_t hash(std::string_view piece) { return std::hash<std::string_view>()(piece); }

  std::string_view part(std::size_t index) const {
    return {text_.data() + offsets_[index], offsets_[index + 1] - offsets_[index]};
  }

  // The slot that holds the piece, or the empty one where it would go.
  std::size_t slot_of(std::string_view text, std::uint64_t hashed) const {
    for (std::size_t at = hashed;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.token == kMissing || (slot.check == hashed >> 32 && piece(slot.token) == text)) {
        return at;
      }
    }
  }

  std::vector<TokenKind> kinds_;
  std::string text_;  // Token 0's piece, its bytes, token 1's piece, ...
  std::vector<std::uint32_t> offsets_;
  std::vector<Slot> slots_;
};

}  // namespace idem

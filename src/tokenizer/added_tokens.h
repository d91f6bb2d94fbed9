#pragma once

#include <bitset>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "tokenizer/flagged_text.h"
#include "tokenizer/prompt_text.h"
#include "tokenizer/spec.h"

namespace idem {

// Finds added tokens in valid UTF-8: the leftmost first, and there the longest.
class AddedTokens {
 public:
  struct Entry {
    std::string text;
    AddedToken token;
    bool reserved = false;  // It is passed over where it touches a literal byte.
  };

  explicit AddedTokens(std::vector<Entry> entries);

  // Appends each token found to `tokens`, and calls `between`, in order, with the rest of the text.
  void split(FlaggedView text, std::vector<Token>& tokens,
             const std::function<void(ByteRange)>& between) const;

 private:
  const Entry* longest_at(FlaggedView text, std::size_t at) const;

  std::vector<Entry> entries_;  // Sorted by text, so those that share a prefix are adjacent.
  std::bitset<256> first_bytes_;
};

}  // namespace idem

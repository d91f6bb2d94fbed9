// Byte-pair encoding. A word starts as characters, and the adjacent pair of lowest rank is joined,
// the leftmost among equals, until none can be. A heap makes that O(n log n) for any word.
//
// A pair is looked up by its joined text. Merges and scores then differ only in where the rank
// comes from, and loading costs one look-up for each merge where a table of id pairs costs three.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "tokenizer/spec.h"
#include "tokenizer/vocabulary.h"

namespace idem {

// The rules, which threads share. The vocabulary must outlive them.
class Bpe {
 public:
  Bpe(const TokenizerSpec& spec, const Vocabulary& vocabulary);

  // True only if the word makes more than `count` tokens. It merges nothing, so it may miss that.
  bool surely_exceeds(std::string_view word, std::size_t count) const;

 private:
  friend class WordEncoder;

  static constexpr std::uint32_t kNever = UINT32_MAX;

  // A merge, at the index of its rank.
  struct Way {
    std::uint32_t left_size = 0;
    std::uint32_t next = kNever;  // Another merge that makes the same token.
  };

  void index_merges(const std::vector<Merge>& merges);
  void index_scores(const std::vector<float>& scores);
  void find_cuts();
  void find_longest_pieces();

  // The token that ordinary text may become, or Vocabulary::kMissing.
  Token find(std::string_view piece) const;
  std::uint32_t rank(std::string_view joined, std::size_t left_size) const;
  // Where the first part of the word ends that no token can reach beyond.
  std::size_t next_cut(std::string_view word) const;

  const Vocabulary* vocabulary_;
  std::vector<std::uint32_t> ranks_;  // By token: its score's rank, or the first of its ways.
  std::vector<Way> ways_;             // Empty when scores decide.
  std::array<Token, 256> byte_tokens_{};
  std::array<std::size_t, 256> longest_with_{};  // By byte: the longest piece that holds it.
  Token unknown_;
  bool fuse_unknown_;
  bool ignore_merges_;
  bool drops_unknown_;
  bool has_cuts_ = false;
  std::bitset<256> joins_space_mark_;  // The bytes that some token has right before a space mark.
};

// One thread's state while it appends the words of one text to `tokens`.
class WordEncoder {
 public:
  WordEncoder(const Bpe& bpe, std::size_t text_size, std::vector<Token>& tokens);

  void encode(std::string_view word);

 private:
  struct Symbol {
    std::uint32_t begin;
    std::uint32_t previous;
    std::uint32_t next;
    std::uint32_t rank;  // Of joining the next symbol.
  };

  // A word that was met before, and where its tokens are.
  struct Recent {
    std::string word;
    std::size_t first = 0;
    std::size_t count = 0;
  };

  void encode_part(std::string_view word);
  void merge(std::string_view word);
  void rank_pair(std::string_view word, std::uint32_t left);
  void emit(std::string_view word);

  const Bpe* bpe_;
  std::vector<Token>* tokens_;
  std::vector<Recent> recent_;
  std::vector<Symbol> symbols_;
  std::vector<std::uint64_t> heap_;  // A rank in the high half, and a symbol in the low.
};

}  // namespace idem

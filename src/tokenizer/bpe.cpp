#include "tokenizer/bpe.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "formats/source_file.h"

namespace idem {
namespace {

constexpr Token kMissing = Vocabulary::kMissing;
constexpr auto kNowhere = std::string_view::npos;
constexpr std::size_t kMaxRecentWords = 1 << 14;
constexpr std::size_t kMaxRecentSize = 64;
constexpr std::size_t kMaxWordSize = INT32_MAX;

// Higher scores get lower ranks.
std::uint32_t rank_of_score(float score) {
  const auto bits = std::bit_cast<std::uint32_t>(score == 0 ? 0.0F : score);
  return bits >> 31 != 0 ? bits : bits ^ 0x7FFFFFFFU;
}

}  // namespace

Bpe::Bpe(const TokenizerSpec& spec, const Vocabulary& vocabulary)
    : vocabulary_(&vocabulary),
      ranks_(vocabulary.size(), kNever),
      unknown_(spec.unknown.value_or(kMissing)),
      fuse_unknown_(spec.fuse_unknown),
      ignore_merges_(spec.ignore_merges),
      drops_unknown_(!spec.byte_fallback && !spec.unknown) {
  if (spec.scores.empty()) {
    index_merges(spec.merges);
  } else {
    index_scores(spec.scores);
  }
  for (int byte = 0; byte < 256; ++byte) {
    byte_tokens_[byte] =
        spec.byte_fallback ? vocabulary.find(fmt::format("<0x{:02X}>", byte)) : kMissing;
  }
  find_cuts();
  find_longest_pieces();
}

void Bpe::index_merges(const std::vector<Merge>& merges) {
  ways_.resize(merges.size());
  std::string joined;
  for (std::uint32_t rank = 0; rank < merges.size(); ++rank) {
    const auto [left, right] = merges[rank];
    joined.assign(left).append(right);
    const Token token = vocabulary_->find(joined);
    if (token == kMissing) {
      invalid("the merge of {} and {} makes a token that the vocabulary lacks", quoted_text(left),
              quoted_text(right));
    }
    if (is_reserved(vocabulary_->kind(token))) continue;
    ways_[rank] = {static_cast<std::uint32_t>(left.size()), ranks_[token]};
    ranks_[token] = rank;
  }
}

void Bpe::index_scores(const std::vector<float>& scores) {
  for (Token token = 0; token < vocabulary_->size(); ++token) {
    const TokenKind kind = vocabulary_->kind(token);
    if (kind == TokenKind::kNormal || kind == TokenKind::kAdded) {
      ranks_[token] = rank_of_score(scores[token]);
    }
  }
}

// SentencePiece takes a whole text as one word. Cutting it where no token could span gives the
// same ids from small heaps, and parts that recur.
void Bpe::find_cuts() {
  has_cuts_ = find(kSpaceMark) != kMissing;
  for (Token token = 0; has_cuts_ && token < vocabulary_->size(); ++token) {
    const std::string_view piece = vocabulary_->piece(token);
    for (auto at = piece.find(kSpaceMark, 1); at != kNowhere; at = piece.find(kSpaceMark, at + 1)) {
      joins_space_mark_.set(static_cast<unsigned char>(piece[at - 1]));
    }
  }
}

void Bpe::find_longest_pieces() {
  for (Token token = 0; token < vocabulary_->size(); ++token) {
    const std::string_view piece = vocabulary_->piece(token);
    for (const unsigned char byte : piece) {
      longest_with_[byte] = std::max(longest_with_[byte], piece.size());
    }
  }
}

// A character of the vocabulary ends up in some token, and takes at least the share of it that it
// has of the longest piece that could hold it. Other characters may vanish, so they count nothing.
bool Bpe::surely_exceeds(std::string_view word, std::size_t count) const {
  if (word.size() <= count) return false;
  const auto enough = static_cast<double>(count + 1);
  double least = 0;
  while (!word.empty() && least < enough) {
    const std::string_view character = word.substr(0, first_character(word).size);
    word.remove_prefix(character.size());
    if (find(character) == kMissing) continue;
    least += static_cast<double>(character.size()) /
             static_cast<double>(longest_with_[static_cast<unsigned char>(character.back())]);
  }
  return least >= enough;
}

std::size_t Bpe::next_cut(std::string_view word) const {
  if (!has_cuts_) return word.size();
  for (auto at = word.find(kSpaceMark, 1); at != kNowhere; at = word.find(kSpaceMark, at + 1)) {
    if (!joins_space_mark_[static_cast<unsigned char>(word[at - 1])]) return at;
  }
  return word.size();
}

Token Bpe::find(std::string_view piece) const {
  const Token token = vocabulary_->find(piece);
  if (token == kMissing) return token;
  // A lone character has no other spelling, even where it was made the padding token.
  const bool reserved =
      is_reserved(vocabulary_->kind(token)) && first_character(piece).size < piece.size();
  return reserved ? kMissing : token;
}

std::uint32_t Bpe::rank(std::string_view joined, std::size_t left_size) const {
  const Token token = vocabulary_->find(joined);
  if (token == kMissing) return kNever;
  std::uint32_t rank = ranks_[token];
  if (ways_.empty()) return rank;
  while (rank != kNever && ways_[rank].left_size != left_size) rank = ways_[rank].next;
  return rank;
}

WordEncoder::WordEncoder(const Bpe& bpe, std::size_t text_size, std::vector<Token>& tokens)
    : bpe_(&bpe),
      tokens_(&tokens),
      recent_(std::bit_ceil(std::min(text_size / 8, kMaxRecentWords))) {}

void WordEncoder::encode(std::string_view word) {
  if (const Token whole = bpe_->ignore_merges_ ? bpe_->find(word) : kMissing; whole != kMissing) {
    tokens_->push_back(whole);
    return;
  }
  while (!word.empty()) {
    const std::string_view part = word.substr(0, bpe_->next_cut(word));
    word.remove_prefix(part.size());
    Recent& recent = recent_[std::hash<std::string_view>()(part) & (recent_.size() - 1)];
    if (recent.word == part) {
      for (std::size_t i = 0; i < recent.count; ++i)
        tokens_->push_back((*tokens_)[recent.first + i]);
      continue;
    }
    const std::size_t first = tokens_->size();
    encode_part(part);
    if (part.size() <= kMaxRecentSize) recent = {std::string(part), first, tokens_->size() - first};
  }
}

void WordEncoder::encode_part(std::string_view word) {
  if (word.size() > kMaxWordSize) {
    invalid("the text has a word of {} bytes; the limit is {}", word.size(), kMaxWordSize);
  }
  // As in `tokenizers`, the neighbours of a dropped character may merge.
  std::string kept;
  symbols_.clear();
  while (!word.empty()) {
    const std::string_view character = word.substr(0, first_character(word).size);
    word.remove_prefix(character.size());
    if (bpe_->drops_unknown_ && bpe_->find(character) == kMissing) continue;
    const auto index = static_cast<std::uint32_t>(symbols_.size());
    symbols_.push_back(
        {static_cast<std::uint32_t>(kept.size()), index - 1, index + 1, Bpe::kNever});
    kept += character;
  }
  // One more symbol marks the end.
  symbols_.push_back({static_cast<std::uint32_t>(kept.size()), 0, 0, Bpe::kNever});
  merge(kept);
  emit(kept);
}

void WordEncoder::rank_pair(std::string_view word, std::uint32_t left) {
  Symbol& symbol = symbols_[left];
  const Symbol& right = symbols_[symbol.next];
  symbol.rank = Bpe::kNever;
  if (right.begin == word.size()) return;
  symbol.rank = bpe_->rank(word.substr(symbol.begin, symbols_[right.next].begin - symbol.begin),
                           right.begin - symbol.begin);
  if (symbol.rank == Bpe::kNever) return;
  heap_.push_back(std::uint64_t{symbol.rank} << 32 | left);
  std::ranges::push_heap(heap_, std::greater());
}

void WordEncoder::merge(std::string_view word) {
  for (std::uint32_t left = 0; left + 1 < symbols_.size(); ++left) rank_pair(word, left);
  while (!heap_.empty()) {
    std::ranges::pop_heap(heap_, std::greater());
    const std::uint64_t best = heap_.back();
    heap_.pop_back();
    const auto left = static_cast<std::uint32_t>(best);
    Symbol& symbol = symbols_[left];
    if (symbol.rank != best >> 32) continue;  // The pair has changed since.

    Symbol& right = symbols_[symbol.next];
    right.rank = Bpe::kNever;
    symbol.next = right.next;
    symbols_[right.next].previous = left;
    rank_pair(word, left);
    if (left > 0) rank_pair(word, symbol.previous);
  }
}

void WordEncoder::emit(std::string_view word) {
  const auto byte_token = [&](char byte) {
    return bpe_->byte_tokens_[static_cast<unsigned char>(byte)];
  };
  bool after_unknown = false;
  for (Symbol symbol = symbols_[0]; symbol.begin < word.size(); symbol = symbols_[symbol.next]) {
    const auto piece = word.substr(symbol.begin, symbols_[symbol.next].begin - symbol.begin);
    const bool fuses = std::exchange(after_unknown, false) && bpe_->fuse_unknown_;
    if (const Token token = bpe_->find(piece); token != kMissing) {
      tokens_->push_back(token);
    } else if (std::ranges::find(piece, kMissing, byte_token) == piece.end()) {
      for (const char byte : piece) tokens_->push_back(byte_token(byte));
    } else if (bpe_->unknown_ != kMissing) {
      if (!fuses) tokens_->push_back(bpe_->unknown_);
      after_unknown = true;
    }
  }
}

}  // namespace idem

#include "tokenizer/vocabulary.h"

#include <bit>
#include <charconv>
#include <optional>

#include "base/error.h"
#include "tokenizer/byte_alphabet.h"

namespace idem {
namespace {

constexpr std::size_t kMaxText = 1U << 30;

// The byte that a piece such as <0x0A> names.
std::optional<char> named_byte(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || !piece.ends_with('>')) return std::nullopt;
  unsigned byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

void append_unmarked(std::string& bytes, std::string_view piece) {
  for (std::size_t mark = piece.find(kSpaceMark); mark != std::string_view::npos;
       mark = piece.find(kSpaceMark)) {
    bytes.append(piece.substr(0, mark)) += ' ';
    piece.remove_prefix(mark + kSpaceMark.size());
  }
  bytes += piece;
}

void append_bytes(std::string& bytes, std::string_view piece, TokenKind kind,
                  const TokenizerSpec& spec) {
  if (kind == TokenKind::kUnused) return;
  if (spec.byte_level && kind == TokenKind::kNormal) {
    append_spelt_bytes(bytes, piece);
  } else if (spec.marks_spaces && !is_reserved(kind)) {
    append_unmarked(bytes, piece);
  } else {
    bytes += piece;
  }
}

}  // namespace

Vocabulary::Vocabulary(const TokenizerSpec& spec)
    : kinds_(spec.kinds), offsets_{0}, slots_(std::bit_ceil(2 * spec.pieces.size() + 1)) {
  std::size_t total = 0;
  for (const std::string_view piece : spec.pieces) total += piece.size();
  if (total == 0 || total > kMaxText) {
    invalid("the vocabulary has {} bytes of text; expected 1 to {}", total, kMaxText);
  }
  text_.reserve(2 * total);
  offsets_.reserve(2 * spec.pieces.size() + 1);

  for (Token token = 0; token < size(); ++token) {
    const std::string_view piece = spec.pieces[token];
    text_ += piece;
    offsets_.push_back(static_cast<std::uint32_t>(text_.size()));
    if (const auto byte = spec.byte_fallback ? named_byte(piece) : std::nullopt) {
      kinds_[token] = TokenKind::kByte;
      text_ += *byte;
    } else {
      append_bytes(text_, piece, kinds_[token], spec);
    }
    offsets_.push_back(static_cast<std::uint32_t>(text_.size()));
  }
  for (Token token = 0; token < size(); ++token) {
    const std::uint64_t hashed = hash(piece(token));
    slots_[slot_of(piece(token), hashed)] = {static_cast<std::uint32_t>(hashed >> 32), token};
  }
}

}  // namespace idem

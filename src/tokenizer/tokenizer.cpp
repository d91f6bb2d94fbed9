#include "tokenizer/tokenizer.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "tokenizer/added_tokens.h"
#include "tokenizer/bpe.h"
#include "tokenizer/normalizer.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/spec.h"
#include "tokenizer/stream_decoder.h"
#include "tokenizer/vocabulary.h"

namespace idem {
namespace {

// Unwinds the nested splitters.
struct PastLimit : std::exception {};

// The added tokens that are looked for after `normalizer`, or before any if it is null.
AddedTokens added_tokens(const TokenizerSpec& spec, const Normalizer* normalizer) {
  std::vector<AddedTokens::Entry> entries;
  for (const AddedToken& token : spec.added) {
    if (token.normalized != (normalizer != nullptr)) continue;
    FlaggedText text;
    text.append_edited({}, spec.pieces[token.id]);
    FlaggedText storage;
    const FlaggedView sought =
        token.normalized ? normalizer->apply(text.view(), storage) : text.view();
    entries.push_back({std::string(sought.text), token, is_reserved(spec.kinds[token.id])});
  }
  return AddedTokens(std::move(entries));
}

std::string literal_flags(std::size_t size, std::span<const ByteRange> literal) {
  std::string flags(size, '\0');
  for (const auto [begin, end] : literal) {
    if (begin > end || end > size) {
      invalid("the range {} to {} is not inside a text of {} bytes", begin, end, size);
    }
    std::fill(flags.data() + begin, flags.data() + end, FlaggedView::kLiteral);
  }
  return flags;
}

// The result refers to `text` or to `storage`.
FlaggedView repair_utf8(FlaggedView text, FlaggedText& storage) {
  if (is_valid_utf8(text.text)) return text;
  for (std::size_t at = 0; at < text.text.size();) {
    const Utf8Character character = first_character(text.text.substr(at));
    const FlaggedView old = text.slice(at, at + character.size);
    storage.append_edited(old, character.valid ? old.text : kReplacementCharacter);
    at += character.size;
  }
  return storage.view();
}

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const TokenizerSpec& spec)
      : vocabulary(spec),
        bpe(spec, vocabulary),
        normalizer(spec.normalizers),
        pre_tokenizer(spec.pre_tokenizers),
        raw_tokens(added_tokens(spec, nullptr)),
        normalized_tokens(added_tokens(spec, &normalizer)),
        bos(spec.bos),
        eos(spec.eos),
        ends(spec.ends),
        adds_bos(spec.adds_bos && spec.bos),
        strips_leading_space(spec.strips_leading_space) {}

  // These throw PastLimit rather than go on beyond `limit` tokens.
  std::vector<Token> encode(std::string_view text, std::span<const ByteRange> literal,
                            std::size_t limit) const;
  std::vector<Token> encode_prompt(const PromptText& prompt, std::size_t limit) const;

  Vocabulary vocabulary;
  Bpe bpe;
  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  AddedTokens raw_tokens;
  AddedTokens normalized_tokens;
  std::optional<Token> bos;
  std::optional<Token> eos;
  std::vector<Token> ends;
  bool adds_bos;
  bool strips_leading_space;
};

Tokenizer::Tokenizer(const Checkpoint& checkpoint) : Tokenizer(read_tokenizer_spec(checkpoint)) {}
Tokenizer::Tokenizer(const TokenizerSpec& spec) : parts_(std::make_unique<Parts>(spec)) {}
Tokenizer::Tokenizer(Tokenizer&& other) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&& other) noexcept = default;
Tokenizer::~Tokenizer() = default;

std::vector<Token> Tokenizer::Parts::encode(std::string_view text,
                                            std::span<const ByteRange> literal,
                                            std::size_t limit) const {
  const std::string flags = literal_flags(text.size(), literal);
  FlaggedText repaired;
  const FlaggedView whole = repair_utf8({text, flags}, repaired);

  std::vector<Token> tokens;
  WordEncoder words(bpe, text.size(), tokens);
  const PreTokenizer::WordSink encode_word = [&](std::string_view word) {
    if (tokens.size() > limit || bpe.surely_exceeds(word, limit - tokens.size())) throw PastLimit();
    words.encode(word);
  };
  raw_tokens.split(whole, tokens, [&](ByteRange raw) {
    FlaggedText storage;
    const FlaggedView normal = normalizer.apply(whole.slice(raw.begin, raw.end), storage);
    normalized_tokens.split(normal, tokens, [&](ByteRange plain) {
      pre_tokenizer.split(normal.slice(plain.begin, plain.end).text,
                          raw.begin == 0 && plain.begin == 0, encode_word);
    });
  });
  return tokens;
}

std::vector<Token> Tokenizer::Parts::encode_prompt(const PromptText& prompt,
                                                   std::size_t limit) const {
  std::vector<Token> tokens = encode(prompt.text, prompt.literal, limit);
  const std::optional<Token> first = adds_bos ? bos : std::nullopt;
  if (first && (tokens.empty() || tokens.front() != *first)) tokens.insert(tokens.begin(), *first);
  if (tokens.size() > limit) throw PastLimit();
  return tokens;
}

std::vector<Token> Tokenizer::encode(std::string_view text,
                                     std::span<const ByteRange> literal) const {
  return parts_->encode(text, literal, SIZE_MAX);
}

std::vector<Token> Tokenizer::encode_prompt(const PromptText& prompt) const {
  return parts_->encode_prompt(prompt, SIZE_MAX);
}

std::optional<std::vector<Token>> Tokenizer::encode_prompt(const PromptText& prompt,
                                                           std::size_t limit) const {
  try {
    return parts_->encode_prompt(prompt, limit);
  } catch (const PastLimit&) {
    return std::nullopt;
  }
}

std::string Tokenizer::decode(std::span<const Token> tokens, ControlTokens control) const {
  StreamDecoder decoder(*this, {}, control);
  std::string text;
  for (const Token token : tokens) text += decoder.push(token);
  return text + decoder.finish();
}

std::string_view Tokenizer::bytes(Token token) const {
  return parts_->vocabulary.contains(token) ? parts_->vocabulary.bytes(token) : std::string_view();
}

int Tokenizer::size() const {
  return parts_->vocabulary.size();
}

bool Tokenizer::is_control(Token token) const {
  const Vocabulary& vocabulary = parts_->vocabulary;
  return vocabulary.contains(token) && vocabulary.kind(token) == TokenKind::kControl;
}

std::span<const Token> Tokenizer::end_tokens() const {
  return parts_->ends;
}

bool Tokenizer::is_end(Token token) const {
  return std::ranges::binary_search(parts_->ends, token);
}

std::optional<Token> Tokenizer::bos() const {
  return parts_->bos;
}

std::optional<Token> Tokenizer::eos() const {
  return parts_->eos;
}

bool Tokenizer::adds_bos() const {
  return parts_->adds_bos;
}

std::string_view Tokenizer::bos_text() const {
  return bytes(bos().value_or(Vocabulary::kMissing));
}

std::string_view Tokenizer::eos_text() const {
  return bytes(eos().value_or(Vocabulary::kMissing));
}

bool Tokenizer::strips_leading_space() const {
  return parts_->strips_leading_space;
}

}  // namespace idem

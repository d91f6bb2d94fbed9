#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "base/error.h"
#include "formats/source_file.h"
#include "tokenizer/families.h"
#include "tokenizer/readers.h"

namespace idem {
namespace {

std::string key(std::string_view name) {
  return fmt::format("tokenizer.ggml.{}", name);
}

template <class T>
std::vector<T> per_token(const Settings& metadata, std::string_view name, std::size_t tokens,
                         T fallback) {
  if (!metadata.has(key(name))) return std::vector<T>(tokens, fallback);
  auto values = metadata.get<std::vector<T>>(key(name));
  if (values.size() != tokens) {
    invalid("{} has {} entries; expected one for each of {} tokens", key(name), values.size(),
            tokens);
  }
  return values;
}

// An absent token is often written as 2^32 - 1.
std::optional<Token> token_id(const Settings& metadata, std::string_view name, Token fallback,
                              const TokenizerSpec& spec) {
  const auto id = metadata.get<std::int64_t>(key(name), fallback);
  if (id < 0 || id >= std::ssize(spec.pieces)) return std::nullopt;
  return static_cast<Token>(id);
}

void read_tokens(const Settings& metadata, TokenizerSpec& spec) {
  // By GGUF's number: undefined, normal, unknown, control, user-defined, unused, byte.
  constexpr std::array kKinds = {TokenKind::kUnused,  TokenKind::kNormal, TokenKind::kControl,
                                 TokenKind::kControl, TokenKind::kAdded,  TokenKind::kUnused,
                                 TokenKind::kByte};
  spec.pieces = metadata.get<std::vector<std::string_view>>(key("tokens"));
  for (const int type : per_token(metadata, "token_type", spec.pieces.size(), 1)) {
    const auto id = static_cast<Token>(spec.kinds.size());
    if (type < 0 || type >= std::ssize(kKinds)) {
      invalid("{} is {} for token {}; expected 0 to 6", key("token_type"), type, id);
    }
    TokenKind& kind = spec.kinds.emplace_back(kKinds[type]);
    // Some converters wrote <|im_end|> and its like as ordinary tokens.
    if (kind == TokenKind::kNormal && looks_special(spec.pieces[id])) kind = TokenKind::kAdded;
    if (kind == TokenKind::kControl || kind == TokenKind::kAdded) spec.added.push_back({id});
  }
}

void read_merges(const Settings& metadata, TokenizerSpec& spec) {
  const auto merges = metadata.get<std::vector<std::string_view>>(key("merges"));
  spec.merges.reserve(merges.size());
  for (const std::string_view merge : merges) spec.merges.push_back(parse_merge(merge));
}

void read_byte_level(const Settings& metadata, TokenizerSpec& spec) {
  auto name = metadata.get<std::string_view>(key("pre"), "");
  if (name.empty() || name == "default") {
    // The first Llama 3 files were written before their split had a name.
    constexpr Token kLlama3EndOfTurn = 128009;
    name = find_piece(spec, "<|eot_id|>") == kLlama3EndOfTurn ? "llama-bpe" : "default";
  }
  TokenizerFamily family = tokenizer_family(name);
  for (std::string& pattern : family.patterns) {
    spec.pre_tokenizers.push_back({.pattern = {std::move(pattern)}});
  }
  spec.pre_tokenizers.push_back({.kind = PreTokenizerStep::Kind::kSpellBytes});
  spec.byte_level = true;
  spec.ignore_merges = family.ignore_merges;
  spec.adds_bos = family.adds_bos;
  read_merges(metadata, spec);
}

// GGUF has no place for rstrip, which Phi-3 sets on nearly all of its added tokens.
void restore_phi3_stripping(TokenizerSpec& spec) {
  const auto is_phi3s = [&](const AddedToken& token) {
    return spec.pieces[token.id] == "<|placeholder1|>";
  };
  if (std::ranges::none_of(spec.added, is_phi3s)) return;
  for (AddedToken& token : spec.added) {
    const std::string_view piece = spec.pieces[token.id];
    token.rstrip = piece != "<unk>" && piece != "<s>" && piece != "<|endoftext|>";
  }
}

void read_sentencepiece(const Settings& metadata, bool by_scores, TokenizerSpec& spec) {
  if (by_scores) {
    spec.scores = per_token(metadata, "scores", spec.pieces.size(), 0.0F);
  } else {
    read_merges(metadata, spec);
  }
  spec.strips_leading_space = metadata.get(key("add_space_prefix"), by_scores);
  if (spec.strips_leading_space) spec.normalizers.push_back({NormalizerStep::Kind::kPrepend, " "});
  spec.pre_tokenizers.push_back({.kind = PreTokenizerStep::Kind::kMarkSpaces});
  spec.marks_spaces = true;
  spec.byte_fallback = true;
  spec.unknown = token_id(metadata, "unknown_token_id", 0, spec);
  spec.adds_bos = true;
  restore_phi3_stripping(spec);
}

void refuse_unsupported(const Settings& metadata) {
  for (const char* name : {"remove_extra_whitespaces", "normalizer.nfc", "normalizer.lowercase",
                           "normalizer.strip_accents"}) {
    if (metadata.get(key(name), false)) invalid("{} is set, which is not supported", key(name));
  }
  const std::string charsmap = key("precompiled_charsmap");
  if (metadata.has(charsmap) && metadata.values().at(charsmap).count > 0) {
    invalid("{} is set, which is not supported", charsmap);
  }
  const std::string scheme_key = key("metaspace.prepend_scheme");
  if (const auto scheme = metadata.get<std::string_view>(scheme_key, "never"); scheme != "never") {
    invalid("{} is {}; expected \"never\"", scheme_key, quoted_text(scheme));
  }
}

}  // namespace

TokenizerSpec read_gguf_tokenizer(const Settings& metadata) {
  const auto model = metadata.get<std::string_view>(key("model"));
  if (model != "gpt2" && model != "llama" && model != "gemma4") {
    invalid("{} is {}; expected gpt2, llama or gemma4", key("model"), quoted_text(model));
  }
  refuse_unsupported(metadata);

  TokenizerSpec spec;
  read_tokens(metadata, spec);
  const bool is_llama = model == "llama";
  if (model == "gpt2") {
    read_byte_level(metadata, spec);
  } else {
    read_sentencepiece(metadata, is_llama, spec);
  }

  spec.bos = token_id(metadata, "bos_token_id", is_llama ? 1 : -1, spec);
  spec.eos = token_id(metadata, "eos_token_id", is_llama ? 2 : -1, spec);
  // Gemma 4 needs its BOS, though some of its files say otherwise.
  spec.adds_bos = model == "gemma4" || metadata.get(key("add_bos_token"), spec.adds_bos);
  spec.ends = metadata.get<std::vector<int>>(key("eos_token_ids"), {});
  for (const char* name : {"eot_token_id", "eom_token_id"}) {
    if (const auto end = token_id(metadata, name, -1, spec)) spec.ends.push_back(*end);
  }
  return spec;
}

}  // namespace idem

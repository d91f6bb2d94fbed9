#include "tokenizer/spec.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>
#include <string>
#include <utility>

#include "base/error.h"
#include "formats/checkpoint.h"
#include "formats/source_file.h"
#include "tokenizer/readers.h"

namespace idem {
namespace {

constexpr std::int64_t kMaxTokens = 1 << 22;

// Many files name only one of their model's end tokens, and an answer would run past the others.
constexpr auto kEndNames = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>",
     "<|eom|>", "<|EOT|>", "<|end|>", "<|return|>", "<|call|>", "<end_of_turn>", "<turn|>", "<eos>",
     "<｜end▁of▁sentence｜>"});

// Some makers leave the tokens that open a turn unmarked, as DeepSeek does <｜User｜>.
bool looks_like_marker(std::string_view piece) {
  // "<|>" is an operator, which vocabularies learn from code.
  return (piece.starts_with("<|") && piece.ends_with("|>") && piece.size() > 4) ||
         (piece.starts_with("<｜") && piece.ends_with("｜>")) || piece == "<start_of_turn>";
}

bool has_end_name(std::string_view piece) {
  return std::ranges::find(kEndNames, piece) != kEndNames.end();
}

bool in_vocabulary(const TokenizerSpec& spec, Token token) {
  return token >= 0 && static_cast<std::size_t>(token) < spec.pieces.size();
}

void complete_special_tokens(TokenizerSpec& spec) {
  // Files write -1, or an id past the end, for a token that the model does not have.
  for (std::optional<Token>* token : {&spec.bos, &spec.eos, &spec.unknown}) {
    if (!in_vocabulary(spec, token->value_or(-1))) token->reset();
  }
  if (spec.eos) spec.ends.push_back(*spec.eos);

  // In gpt-oss <|end|> closes one message of an answer, which goes on until <|return|>.
  const bool has_return = std::ranges::any_of(
      spec.added, [&](const AddedToken& token) { return spec.pieces[token.id] == "<|return|>"; });
  for (const AddedToken& token : spec.added) {
    const std::string_view piece = spec.pieces[token.id];
    if (has_end_name(piece) && !(has_return && piece == "<|end|>")) spec.ends.push_back(token.id);
  }
  std::erase_if(spec.ends, [&](Token token) { return !in_vocabulary(spec, token); });
  std::ranges::sort(spec.ends);
  spec.ends.erase(std::unique(spec.ends.begin(), spec.ends.end()), spec.ends.end());
}

void reserve_special_tokens(TokenizerSpec& spec) {
  for (const AddedToken& token : spec.added) {
    TokenKind& kind = spec.kinds[token.id];
    if (std::ranges::binary_search(spec.ends, token.id) || token.id == spec.bos) {
      kind = TokenKind::kControl;
    } else if (kind != TokenKind::kControl && looks_like_marker(spec.pieces[token.id])) {
      kind = TokenKind::kMarker;
    }
  }
}

// A token is named by a string, or by an object that holds one.
std::optional<Token> named_token(const Settings& config, const std::string& key,
                                 TokenizerSpec& spec) {
  const auto piece =
      config.find<std::string_view>(config.has(key + ".content") ? key + ".content" : key);
  if (!piece || piece->empty()) return std::nullopt;
  const std::optional<Token> token = find_piece(spec, *piece);
  if (token) make_control(spec, *token);
  return token;
}

// Tokens that were added after tokenizer.json was written are listed only here.
void read_later_added_tokens(const Settings& config, TokenizerSpec& spec) {
  constexpr std::string_view kPrefix = "added_tokens_decoder.";
  for (const auto& [key, value] : config.values()) {
    if (!key.starts_with(kPrefix) || !key.ends_with(".content")) continue;
    Token id = -1;
    std::from_chars(key.data() + kPrefix.size(), key.data() + key.size(), id);
    const auto flag = [&](std::string_view name) {
      return config.get(fmt::format("{}{}.{}", kPrefix, id, name), false);
    };
    if (in_vocabulary(spec, id) && spec.kinds[id] != TokenKind::kUnused) continue;
    if (flag("single_word")) invalid("the added token {} sets the unsupported single_word", id);
    place_added_token(spec, config.get<std::string_view>(key),
                      {id, flag("lstrip"), flag("rstrip"), flag("normalized")}, flag("special"));
  }
}

TokenizerSpec read_folder_tokenizer(const Checkpoint& checkpoint) {
  const auto json = checkpoint.document("tokenizer.json");
  if (!json) invalid("the model has no tokenizer.json, which is needed beside safetensors");
  TokenizerSpec spec = read_tokenizer_json(*json);
  for (const char* name : {"special_tokens_map.json", "tokenizer_config.json"}) {
    if (const auto text = checkpoint.document(name)) {
      read_tokenizer_config(Settings::from_json(*text, name), spec);
    }
  }
  for (const Settings* settings : {&checkpoint.generation_settings(), &checkpoint.settings()}) {
    const auto ends = settings->get<std::vector<int>>("eos_token_id", {});
    spec.ends.insert(spec.ends.end(), ends.begin(), ends.end());
    if (!spec.eos && !ends.empty()) spec.eos = ends.front();
    if (!spec.bos) spec.bos = settings->find<int>("bos_token_id");
  }
  return spec;
}

}  // namespace

TokenizerSpec read_tokenizer_spec(const Checkpoint& checkpoint) {
  TokenizerSpec spec = checkpoint.format() == Checkpoint::Format::kGguf
                           ? read_gguf_tokenizer(checkpoint.settings())
                           : read_folder_tokenizer(checkpoint);
  complete_special_tokens(spec);
  reserve_special_tokens(spec);
  return spec;
}

void read_tokenizer_config(const Settings& config, TokenizerSpec& spec) {
  spec.storage =
      std::make_shared<std::pair<decltype(spec.storage), Settings>>(spec.storage, config);
  read_later_added_tokens(config, spec);
  if (const auto bos = named_token(config, "bos_token", spec)) spec.bos = bos;
  if (const auto eos = named_token(config, "eos_token", spec)) spec.eos = eos;
  spec.adds_bos = config.get("add_bos_token", spec.adds_bos);
}

bool looks_special(std::string_view piece) {
  return piece.starts_with('<') && (looks_like_marker(piece) || has_end_name(piece));
}

void place_token(TokenizerSpec& spec, std::int64_t id, std::string_view piece) {
  if (id < 0 || id >= kMaxTokens) {
    invalid("the token {} has the id {}; expected 0 to {}", quoted_text(piece), id, kMaxTokens - 1);
  }
  if (id >= std::ssize(spec.pieces)) {
    spec.pieces.resize(id + 1);
    spec.kinds.resize(id + 1, TokenKind::kUnused);
  }
  if (spec.kinds[id] == TokenKind::kUnused) {
    spec.pieces[id] = piece;
    spec.kinds[id] = TokenKind::kNormal;
  } else if (spec.pieces[id] != piece) {
    invalid("the tokens {} and {} both have the id {}", quoted_text(spec.pieces[id]),
            quoted_text(piece), id);
  }
}

void place_added_token(TokenizerSpec& spec, std::string_view piece, AddedToken token,
                       bool special) {
  const bool is_new = !in_vocabulary(spec, token.id) || spec.kinds[token.id] == TokenKind::kUnused;
  place_token(spec, token.id, piece);
  if (is_new) spec.kinds[token.id] = TokenKind::kAdded;
  if (special) spec.kinds[token.id] = TokenKind::kControl;
  spec.added.push_back(token);
}

void make_control(TokenizerSpec& spec, Token token) {
  spec.kinds[token] = TokenKind::kControl;
  if (std::ranges::find(spec.added, token, &AddedToken::id) == spec.added.end()) {
    spec.added.push_back({token});
  }
}

std::optional<Token> find_piece(const TokenizerSpec& spec, std::string_view piece) {
  const auto found = std::ranges::find(spec.pieces, piece);
  if (found == spec.pieces.end()) return std::nullopt;
  return static_cast<Token>(found - spec.pieces.begin());
}

Merge parse_merge(std::string_view text) {
  const std::size_t space = text.find(' ', 1);
  if (space == std::string_view::npos) {
    invalid("the tokenizer has the merge {}; expected two tokens with a space between",
            quoted_text(text));
  }
  return {text.substr(0, space), text.substr(space + 1)};
}

}  // namespace idem

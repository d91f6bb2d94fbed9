// The parts of read_tokenizer_spec().
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "formats/settings.h"
#include "tokenizer/spec.h"

namespace idem {

TokenizerSpec read_gguf_tokenizer(const Settings& metadata);
TokenizerSpec read_tokenizer_json(std::string_view json);

// Adds what tokenizer_config.json or special_tokens_map.json says. A later call overrides an
// earlier one's BOS and EOS.
void read_tokenizer_config(const Settings& config, TokenizerSpec& spec);

// Whether a token of this name opens or closes a turn, whatever its file says.
bool looks_special(std::string_view piece);

// Makes `piece` the token `id`, growing the vocabulary to hold it.
void place_token(TokenizerSpec& spec, std::int64_t id, std::string_view piece);
void place_added_token(TokenizerSpec& spec, std::string_view piece, AddedToken token, bool special);

// Has the token found whole in a prompt, and hidden in an answer.
void make_control(TokenizerSpec& spec, Token token);

// A linear search, for a few names at load time.
std::optional<Token> find_piece(const TokenizerSpec& spec, std::string_view piece);

// "left right"
Merge parse_merge(std::string_view text);

}  // namespace idem

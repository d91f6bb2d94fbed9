// GGUF gives only a name for its pre-tokenizer. These are the steps that the names stand for.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace idem {

// GPT-2's split, which tokenizer.json's ByteLevel step implies.
inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

struct TokenizerFamily {
  std::vector<std::string_view> names;
  std::vector<std::string> patterns;  // Each splits what the one before it left.
  bool ignore_merges = false;
  bool adds_bos = false;  // Unless the file says otherwise.
};

// Throws for a name that is not known, and lists those that are.
TokenizerFamily tokenizer_family(std::string_view name);

}  // namespace idem

#include "tokenizer/families.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "formats/source_file.h"

namespace idem {
namespace {

std::vector<TokenizerFamily> all_families() {
  const std::string gpt2(kGpt2Pattern);
  const std::string contraction = R"((?i:'s|'t|'re|'ve|'m|'ll|'d))";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string spaces = R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

  // GPT-4's split, which later makers varied in what is a letter and how digits are grouped.
  const auto gpt4 = [&](std::string_view letters, std::string_view digits) {
    return fmt::format(R"({0}|{1}[{2}]+|{3}| ?[^\s{2}\p{{N}}]+[\r\n]*{4})", contraction, lead,
                       letters, digits, spaces);
  };
  // GPT-4o's, which also cuts a word where lower case turns to upper.
  const auto cased = [&](std::string_view suffix, std::string_view digits) {
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{5})",
                       lead, R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])", R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])",
                       suffix, digits, spaces);
  };
  const std::string digit = R"(\p{N})";
  const std::string three_digits = R"(\p{N}{1,3})";
  const std::string llama3 = gpt4(R"(\p{L})", three_digits);
  const std::string deepseek_v3 = R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)"
                                  R"(| ?[\p{P}\p{S}]+[\r\n]*)";
  // The letters that have a case, less the blocks that DeepSeek's first models leave out.
  const std::string deepseek_word =
      R"(\s?[^\P{L}\p{Lm}\p{Lo}\u0560-\u0588\u10C7-\u10FF\u1C80-\u1C8F\u2D00-\u2D2F\uA790-\uA7FF)"
      R"(\uAB30-\uAB6F\x{10570}-\x{105BF}\x{16E40}-\x{16E7F}\x{1D400}-\x{1DFFF}]+)";

  return {
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2, R"(\p{N}+)", "[0-9]{3}"}},
      {{"gpt-2", "phi-2", "mpt", "olmo", "jais", "exaone4"}, {gpt2}},
      {{"smollm", "starcoder", "refact", "command-r", "codeshell", "exaone"}, {digit, gpt2}},
      {{"falcon"}, {R"([\p{P}$+<=>^~|`]+)", gpt2, "[0-9]{3}"}},
      {{"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "lfm2"}, {llama3}, true, true},
      {{"dbrx", "smaug-bpe", "chatglm-bpe"}, {llama3}},
      {{"glm4"}, {llama3}, true},
      {{"qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan"}, {gpt4(R"(\p{L})", digit)}},
      {{"qwen35"}, {gpt4(R"(\p{L}\p{M})", digit)}},
      {{"tekken", "pixtral"}, {cased("", digit)}, true, true},
      {{"gpt-4o", "llama4", "minimax-m2"}, {cased(contraction + "?", three_digits)}},
      {{"deepseek-coder"},
       {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", R"([\u0800-\u9FA5\uAC00-\uD7FF]+)", digit}},
      {{"deepseek-llm"},
       {R"([\r\n])", deepseek_word,
        R"(\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+)", R"(\s+$)",
        R"([\u0800-\u9FA5\uAC00-\uD7FF]+)", R"(\p{N}+)"}},
      {{"deepseek-v3", "hunyuan-dense"},
       {three_digits, R"([\u4E00-\u9FA5\u3040-\u30FF]+)", deepseek_v3 + spaces}},
  };
}

}  // namespace

TokenizerFamily tokenizer_family(std::string_view name) {
  std::string known;
  for (TokenizerFamily& family : all_families()) {
    if (std::ranges::find(family.names, name) != family.names.end()) return std::move(family);
    for (const std::string_view other : family.names) known += fmt::format(", {}", other);
  }
  invalid("tokenizer.ggml.pre is {}; expected one of {}", quoted_text(name), known.substr(2));
}

}  // namespace idem

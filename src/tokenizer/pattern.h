#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "tokenizer/prompt_text.h"
#include "tokenizer/spec.h"

struct pcre2_real_code_8;

namespace idem {

// A compiled pattern, which any number of threads may share. Syntax that PCRE2 would read
// differently from Oniguruma is translated or refused. So are empty matches, and groups repeated
// without bound, which take stack in proportion to the text and time in proportion to its square.
class Pattern {
 public:
  explicit Pattern(const PatternSpec& spec);

  // The first match at or after `from`. `text` must be valid UTF-8.
  std::optional<ByteRange> find(std::string_view text, std::size_t from) const;

 private:
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace idem

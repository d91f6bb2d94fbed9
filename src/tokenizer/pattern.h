#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "tokenizer/prompt_text.h"
#include "tokenizer/spec.h"

struct pcre2_real_code_8;

namespace idem {

// A compiled pattern, which any number of threads may share. Syntax that PCRE2 would read
// differently from Oniguruma is translated or refused. So are empty matches, and groups repeated
// without bound, which take stack in proportion to the text.
class Pattern {
 public:
  explicit Pattern(const PatternSpec& spec);

 private:
  friend class Matches;

  std::shared_ptr<pcre2_real_code_8> code_;
};

// A pattern's matches in one text of valid UTF-8, from left to right. Patterns come with downloads,
// so one that needs more than linear time for all of the text is stopped with an Error.
class Matches {
 public:
  Matches(const Pattern& pattern, std::string_view text);

  std::optional<ByteRange> next();

 private:
  // Returns false once the budget is spent.
  bool move(std::size_t start, std::size_t position);

  const Pattern& pattern_;
  std::string_view text_;
  std::size_t from_ = 0;
  std::int64_t budget_;       // In bytes that the matcher may yet pass over.
  std::size_t start_ = 0;     // Of the attempt in progress.
  std::size_t position_ = 0;  // Where the matcher last was.
};

}  // namespace idem

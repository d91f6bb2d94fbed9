#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/pattern.h"
#include "tokenizer/spec.h"

namespace idem {

// Cuts valid UTF-8 into the words inside which merges are made, spelt as the vocabulary spells.
class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view)>;

  explicit PreTokenizer(std::span<const PreTokenizerStep> steps);

  // `is_first` says that `text` begins the whole input. No word is empty.
  void split(std::string_view text, bool is_first, const WordSink& sink) const {
    run(0, text, is_first, sink);
  }

 private:
  struct Step {
    PreTokenizerStep spec;
    std::optional<Pattern> pattern;
  };

  void run(std::size_t index, std::string_view text, bool is_first, const WordSink& sink) const;

  std::vector<Step> steps_;
};

}  // namespace idem

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tokenizer/flagged_text.h"
#include "tokenizer/pattern.h"
#include "tokenizer/spec.h"

namespace idem {

// Rewrites valid UTF-8 before it is split.
class Normalizer {
 public:
  explicit Normalizer(std::span<const NormalizerStep> steps);

  // The result refers to `text` or to `storage`.
  FlaggedView apply(FlaggedView text, FlaggedText& storage) const;

 private:
  struct Step {
    NormalizerStep::Kind kind;
    std::string content;
    std::optional<Pattern> pattern;
  };

  static FlaggedText apply_step(const Step& step, FlaggedView text);

  std::vector<Step> steps_;
};

}  // namespace idem

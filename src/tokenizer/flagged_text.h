#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>

namespace idem {

// Text with a flag on each byte that came from a user. Flags follow the bytes through every edit,
// so that a normalizer cannot turn a user's text into a control token.
struct FlaggedView {
  static constexpr char kLiteral = 1;

  std::string_view text;
  std::string_view flags;

  FlaggedView slice(std::size_t begin, std::size_t end) const {
    return {text.substr(begin, end - begin), flags.substr(begin, end - begin)};
  }
  bool has_literal() const { return flags.find(kLiteral) != std::string_view::npos; }
};

struct FlaggedText {
  std::string text;
  std::string flags;

  FlaggedView view() const { return {text, flags}; }

  void append(FlaggedView part) {
    text += part.text;
    flags += part.flags;
  }

  // Appends `replacement` in place of `old`. What changed is literal if any of it was.
  void append_edited(FlaggedView old, std::string_view replacement) {
    const std::size_t most = std::min(old.text.size(), replacement.size());
    std::size_t head = 0;
    while (head < most && old.text[head] == replacement[head]) ++head;
    std::size_t tail = 0;
    while (head + tail < most &&
           old.text[old.text.size() - 1 - tail] == replacement[replacement.size() - 1 - tail])
      ++tail;
    // Bytes that were only inserted take after the whole.
    const std::size_t end = old.text.size() - tail;
    const bool literal = (head < end ? old.slice(head, end) : old).has_literal();

    text += replacement;
    flags += old.flags.substr(0, head);
    flags.append(replacement.size() - head - tail, literal ? FlaggedView::kLiteral : '\0');
    flags += old.flags.substr(end);
  }
};

}  // namespace idem

#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace idem {

// The bytes [begin, end) of a text.
struct ByteRange {
  std::size_t begin = 0;
  std::size_t end = 0;

  bool operator==(const ByteRange&) const = default;
};

// A prompt, with the parts of it that came from users. A control token's text that overlaps such
// a part stays text, so only a template or a raw prompt can open or close a turn.
struct PromptText {
  std::string text;
  std::vector<ByteRange> literal;  // Ascending and not overlapping. Empty for a raw prompt.
};

}  // namespace idem

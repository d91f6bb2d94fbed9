#include "tokenizer/pre_tokenizer.h"

#include <string>

#include "tokenizer/byte_alphabet.h"

namespace idem {
namespace {

using Kind = PreTokenizerStep::Kind;
using Match = PreTokenizerStep::Match;

// Whether a stretch stays in one word with the stretch before it.
bool joins(Match rule, bool previous_matched, bool matched) {
  return (rule == Match::kJoinPrevious && matched && !previous_matched) ||
         (rule == Match::kJoinNext && previous_matched && !matched) ||
         (rule == Match::kJoinMatches && matched == previous_matched);
}

template <class Emit>
void split_by(const Pattern& pattern, const PreTokenizerStep& step, std::string_view text,
              const Emit& emit) {
  ByteRange word;
  bool previous_matched = false;
  const auto finish_word = [&] {
    if (step.match != Match::kRemove || !previous_matched) emit(word);
    word.begin = word.end;
  };
  const auto extend_to = [&](std::size_t end, bool matched) {
    if (end == word.end) return;
    if (word.end > 0 && !joins(step.match, previous_matched, matched)) finish_word();
    word.end = end;
    previous_matched = matched;
  };
  Matches matches(pattern, text);
  while (word.end < text.size()) {
    const auto match = matches.next().value_or(ByteRange{text.size(), text.size()});
    extend_to(match.begin, step.invert);
    extend_to(match.end, !step.invert);
  }
  finish_word();
}

std::string mark_spaces(std::string_view text) {
  std::string marked;
  for (const char byte : text) {
    if (byte == ' ') {
      marked += kSpaceMark;
    } else {
      marked += byte;
    }
  }
  return marked;
}

}  // namespace

PreTokenizer::PreTokenizer(std::span<const PreTokenizerStep> steps) {
  for (const PreTokenizerStep& step : steps) {
    steps_.push_back({step});
    if (step.kind == Kind::kSplit) steps_.back().pattern.emplace(step.pattern);
  }
}

void PreTokenizer::run(std::size_t index, std::string_view text, bool is_first,
                       const WordSink& sink) const {
  if (text.empty()) return;
  if (index == steps_.size()) {
    sink(text);
    return;
  }
  const PreTokenizerStep& step = steps_[index].spec;
  const auto pass_on = [&](std::string_view word) { run(index + 1, word, is_first, sink); };
  if (const std::optional<Pattern>& pattern = steps_[index].pattern) {
    split_by(*pattern, step, text, [&](ByteRange word) {
      run(index + 1, text.substr(word.begin, word.end - word.begin), is_first && word.begin == 0,
          sink);
    });
  } else if (step.kind == Kind::kSpellBytes) {
    pass_on(spell_bytes(text));
  } else if (step.kind == Kind::kMarkSpaces) {
    pass_on(mark_spaces(text));
  } else if ((step.kind == Kind::kPrefix || is_first) && !text.starts_with(step.prefix)) {
    pass_on(step.prefix + std::string(text));
  } else {
    pass_on(text);
  }
}

}  // namespace idem

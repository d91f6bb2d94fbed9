#include "tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <cstdlib>
#include <new>
#include <string>

#include "base/error.h"
#include "formats/source_file.h"

namespace idem {
namespace {

constexpr auto kNone = std::string_view::npos;

// A sound pattern backs up over a run a few times, and any pattern may on a short text.
constexpr std::int64_t kStepsPerByte = 64;
constexpr std::int64_t kFreeSteps = 1 << 20;

// Rewrites Oniguruma's syntax as PCRE2's, with a callout after each repetition so that Matches can
// see how far it ran. PCRE2's own limit does not count that.
class Translator {
 public:
  explicit Translator(std::string_view pattern) : pattern_(pattern), rest_(pattern) {}

  std::string run() {
    // DeepSeek's trailing spaces. As written, it is tried again from every space of a long run.
    if (pattern_ == R"(\s+$)") rest_ = R"((?<!\s)\s+$)";
    while (!rest_.empty()) {
      if (rest_.front() == '\\') {
        escape();
      } else if (class_depth_ > 0) {
        inside_class();
      } else {
        outside_class();
      }
    }
    return result_;
  }

 private:
  [[noreturn]] void refuse(std::string_view what) const {
    invalid("the tokenizer's pattern {} has {}, which is not supported", quoted_text(pattern_),
            what);
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void escape() {
    const std::string_view sequence = take(2);
    const char letter = sequence.back();
    if (letter == 's' || letter == 'S') {
      // PCRE2's own \s includes U+180E, which Unicode no longer counts as a space.
      result_ += letter == 's' ? R"(\p{White_Space})" : R"(\P{White_Space})";
    } else if (letter == 'u') {
      result_ += fmt::format("\\x{{{}}}", take(4));
    } else if (letter == 'p' || letter == 'P' || (letter == 'x' && rest_.starts_with('{'))) {
      const std::string_view name = take(rest_.find('}') + 1);
      // The two agree on general categories such as {Lu}, but not on scripts.
      if (letter != 'x' && name.size() > 4)
        refuse(fmt::format("the property {}", quoted_text(name)));
      result_.append(sequence).append(name);
    } else if (std::isalnum(static_cast<unsigned char>(letter)) == 0 ||
               std::string_view("dDfnrtx").find(letter) != kNone) {
      result_ += sequence;
    } else {
      refuse(sequence);
    }
  }

  // A class inside a class is their union, so its brackets can go.
  void inside_class() {
    for (const std::string_view operation : {"&&", "[^", "[:"}) {
      if (rest_.starts_with(operation)) refuse(fmt::format("{} inside a class", operation));
    }
    const char next = take(1).front();
    if (next == '[') {
      ++class_depth_;
    } else if (next != ']' || --class_depth_ == 0) {
      result_ += next;
    }
  }

  void outside_class() {
    const auto at = [&](std::string_view start) { return rest_.starts_with(start); };
    if (at(")*") || at(")+") || at("){")) refuse("a repeated group");
    if (at("}+") || at("{,")) refuse(rest_.substr(0, 2));
    if (at(",}+")) refuse("}+");
    constexpr std::array kGroups = {"(?:", "(?i:", "(?i)", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    if (at("(*") || (at("(?") && std::ranges::none_of(kGroups, at))) refuse(rest_.substr(0, 3));
    if (at("[")) class_depth_ = 1;
    const bool repeats = at("*") || at("+") || at(",}");
    result_ += take(repeats && at(",") ? 2 : 1);
    if (!repeats) return;
    if (at("?") || at("+")) result_ += take(1);  // Lazy or possessive.
    result_ += "(?C)";
  }

  std::string_view pattern_;
  std::string_view rest_;
  std::string result_;
  int class_depth_ = 0;
};

std::string error_text(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

// What a search writes to. It is read at once, so one serves all of a thread's patterns.
struct Scratch {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{
      pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern::Pattern(const PatternSpec& spec) {
  const std::string text = spec.is_regex ? Translator(spec.text).run() : spec.text;
  const std::uint32_t syntax =
      spec.is_regex ? PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE : PCRE2_LITERAL;
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                            PCRE2_UTF | syntax, &error, &offset, nullptr),
              pcre2_code_free);
  if (!code_)
    invalid("the tokenizer's pattern {} is wrong: {}", quoted_text(spec.text), error_text(error));

  std::uint32_t matches_empty = 0;
  pcre2_pattern_info(code_.get(), PCRE2_INFO_MATCHEMPTY, &matches_empty);
  if (matches_empty != 0) {
    invalid("the tokenizer's pattern {} can match nothing, which is not supported",
            quoted_text(spec.text));
  }
  // Where the system forbids this, the interpreter finds the same matches.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

Matches::Matches(const Pattern& pattern, std::string_view text)
    : pattern_(pattern), text_(text), budget_(kFreeSteps + kStepsPerByte * std::ssize(text)) {}

std::optional<ByteRange> Matches::next() {
  thread_local const Scratch scratch;
  if (!scratch.match || !scratch.context) throw std::bad_alloc();
  // PCRE2's own limit is for one search, and its default would fail a long run.
  pcre2_set_match_limit(scratch.context.get(), std::min<std::int64_t>(budget_, UINT32_MAX));
  const auto callout = [](pcre2_callout_block* block, void* self) {
    const bool goes_on =
        static_cast<Matches*>(self)->move(block->start_match, block->current_position);
    return goes_on ? 0 : PCRE2_ERROR_MATCHLIMIT;
  };
  pcre2_set_callout(scratch.context.get(), callout, this);

  const int result =
      pcre2_match(pattern_.code_.get(), reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(),
                  from_, PCRE2_NO_UTF_CHECK, scratch.match.get(), scratch.context.get());
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) invalid("the tokenizer's pattern failed on this text: {}", error_text(result));
  const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(scratch.match.get());
  from_ = offsets[1];
  return ByteRange{offsets[0], offsets[1]};
}

bool Matches::move(std::size_t start, std::size_t position) {
  if (start != start_) position_ = start_ = start;
  budget_ -= 1 + std::abs(static_cast<std::int64_t>(position - position_));
  position_ = position;
  return budget_ > 0;
}

}  // namespace idem

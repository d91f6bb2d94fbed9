#include "tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/error.h"
#include "base/utf8.h"

namespace idem {
namespace {

using Kind = NormalizerStep::Kind;
using Codes = std::vector<utf8proc_int32_t>;

// Together these keep a downloaded file from making a short text fill the memory.
constexpr std::size_t kMaxContent = 64;
constexpr std::size_t kMaxGrowth = 32;

int combining_class(utf8proc_int32_t code) {
  return utf8proc_get_property(code)->combining_class;
}

// Sorts by combining class, and keeps the order within a class.
void order_marks(std::span<utf8proc_int32_t> marks) {
  std::multimap<int, utf8proc_int32_t> by_class;
  for (const utf8proc_int32_t mark : marks) by_class.emplace(combining_class(mark), mark);
  std::ranges::transform(by_class, marks.begin(), [](const auto& entry) { return entry.second; });
}

// utf8proc_map() would do all of this, but it orders marks in quadratic time.
std::string normal_form(std::string_view text, Kind form) {
  const bool compatible = form == Kind::kNfkc || form == Kind::kNfkd;
  const auto options = static_cast<utf8proc_option_t>(
      UTF8PROC_STABLE |
      (form == Kind::kNfc || form == Kind::kNfkc ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
      (compatible ? UTF8PROC_COMPAT : 0));
  Codes codes;
  std::array<utf8proc_int32_t, 32> parts{};  // The longest decomposition has 18.
  while (!text.empty()) {
    const Utf8Character character = first_character(text);
    const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character.code),
                                               parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    text.remove_prefix(character.size);
  }
  for (auto mark = codes.begin(); mark != codes.end();) {
    const auto end =
        std::find_if(mark, codes.end(), [](auto c) { return combining_class(c) == 0; });
    if (end - mark > 1) order_marks({mark, end});
    mark = end == mark ? end + 1 : end;
  }
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));

  std::string result;
  for (const utf8proc_int32_t code : codes) append_utf8(result, code);
  return result;
}

// Nothing combines with what lies before an ASCII character, nor before the vowel U+11A7, which
// utf8proc 2.8 would swallow after a Hangul syllable.
bool begins_stretch(std::string_view text) {
  return static_cast<unsigned char>(text.front()) < 0x80 || text.starts_with("\u11A7");
}

FlaggedText to_normal_form(FlaggedView text, Kind form) {
  FlaggedText result;
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.text.size();) {
    const std::size_t begin = at++;
    while (at < text.text.size() && !begins_stretch(text.text.substr(at))) ++at;
    if (at - begin == 1) continue;
    result.append(text.slice(done, begin));
    const FlaggedView stretch = text.slice(begin, at);
    result.append_edited(stretch, normal_form(stretch.text, form));
    done = at;
  }
  result.append(text.slice(done, text.text.size()));
  return result;
}

FlaggedText to_lowercase(FlaggedView text) {
  FlaggedText result;
  for (std::size_t at = 0; at < text.text.size();) {
    const Utf8Character character = first_character(text.text.substr(at));
    std::string lower;
    append_utf8(lower, utf8proc_tolower(static_cast<utf8proc_int32_t>(character.code)));
    if (character.code == U'\u0130') lower = "i\u0307";  // The only one that becomes two.
    result.append_edited(text.slice(at, at + character.size), lower);
    at += character.size;
  }
  return result;
}

FlaggedText replace_all(FlaggedView text, const Pattern& pattern, std::string_view content) {
  FlaggedText result;
  std::size_t done = 0;
  Matches matches(pattern, text.text);
  while (const auto match = matches.next()) {
    result.append(text.slice(done, match->begin));
    result.append_edited(text.slice(match->begin, match->end), content);
    done = match->end;
  }
  result.append(text.slice(done, text.text.size()));
  return result;
}

}  // namespace

Normalizer::Normalizer(std::span<const NormalizerStep> steps) {
  for (const NormalizerStep& step : steps) {
    if (step.content.size() > kMaxContent) {
      invalid("a normalizer inserts {} bytes; the limit is {}", step.content.size(), kMaxContent);
    }
    steps_.push_back({step.kind, step.content});
    if (step.kind == Kind::kReplace) steps_.back().pattern.emplace(step.pattern);
  }
}

FlaggedView Normalizer::apply(FlaggedView text, FlaggedText& storage) const {
  const std::size_t limit = kMaxGrowth * (text.text.size() + kMaxContent);
  for (const Step& step : steps_) {
    if (text.text.empty()) break;
    storage = apply_step(step, text);
    text = storage.view();
    if (text.text.size() > limit) {
      invalid("the tokenizer's normalizers make the text over {} times as long", kMaxGrowth);
    }
  }
  return text;
}

FlaggedText Normalizer::apply_step(const Step& step, FlaggedView text) {
  if (step.pattern) return replace_all(text, *step.pattern, step.content);
  if (step.kind == Kind::kLowercase) return to_lowercase(text);
  if (step.kind != Kind::kPrepend) return to_normal_form(text, step.kind);
  FlaggedText result;
  result.append_edited({}, step.content);
  result.append(text);
  return result;
}

}  // namespace idem

#include "chat/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/utf8.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

using enum Lexeme::Kind;

constexpr std::size_t kLongestName = 128;  // So that comparing names is one step's work.
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
constexpr std::string_view kDigits = "0123456789_";

std::string_view stripped(std::string_view text, Side side) {
  return strip_spaces(Text::borrow(text), side).view();
}

// Every line ends in "\n", except the last.
std::string normalize_lines(std::string_view source) {
  if (source.starts_with(kByteOrderMark)) source.remove_prefix(kByteOrderMark.size());
  std::string text;
  for (std::size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) text += source[i] == '\r' ? '\n' : source[i];
  }
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Lexeme> run() {
    while (!rest_.empty()) {
      std::size_t at = rest_.find('{');
      while (at != kNowhere && !is_one_of(at + 1, "{%#")) at = rest_.find('{', at + 1);
      take_data(at);
      if (!rest_.empty()) take_tag();
    }
    add(kEnd, "");
    return std::move(lexemes_);
  }

 private:
  bool is_one_of(std::size_t at, std::string_view set) const {
    return at < rest_.size() && set.find(rest_[at]) != kNowhere;
  }

  void add(Lexeme::Kind kind, std::string_view text) {
    lexemes_.push_back({kind, line_, std::string(text)});
  }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    line_ += static_cast<int>(std::ranges::count(taken, '\n'));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool accept(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    take(text.size());
    return true;
  }

  void skip_spaces() { take(rest_.size() - stripped(rest_, Side::kLeft).size()); }

  // The text before the tag at `at`, less the white space which that tag removes.
  void take_data(std::size_t at) {
    std::string_view data = rest_.substr(0, at);
    if (at != kNowhere && is_one_of(at + 2, "-")) {
      data = stripped(data, Side::kRight);
    } else if (at != kNowhere && !is_one_of(at + 1, "{") && !is_one_of(at + 2, "+")) {
      const std::size_t line = data.rfind('\n') + 1;
      const std::size_t before = source_.size() - rest_.size();
      const bool begins_line = line > 0 || before == 0 || source_[before - 1] == '\n';
      if (begins_line && stripped(data.substr(line), Side::kLeft).empty()) {
        data = data.substr(0, line);
      }
    }
    if (!data.empty()) add(kData, data);
    take(at);
  }

  // Takes a tag's closing marker, and the white space that it removes.
  bool accept_end(std::string_view marker) {
    const bool is_print = marker == "}}";
    const char sign = is_one_of(0, is_print ? "-" : "-+") ? rest_[0] : '\0';
    if (!rest_.substr(sign != 0 ? 1 : 0).starts_with(marker)) return false;
    take(marker.size() + (sign != 0 ? 1 : 0));
    if (sign == '-') skip_spaces();
    if (sign == 0 && !is_print) accept("\n");
    return true;
  }

  // Where the closing marker begins if the block tag at `at` holds only this word.
  std::size_t end_of_bare_tag(std::size_t at, std::string_view word) const {
    std::string_view tag = rest_.substr(at + (is_one_of(at + 2, "-+") ? 3 : 2));
    tag = stripped(tag, Side::kLeft);
    if (!tag.starts_with(word)) return kNowhere;
    tag = stripped(tag.substr(word.size()), Side::kLeft);
    const bool closes = tag.starts_with("%}") || tag.starts_with("-%}") || tag.starts_with("+%}");
    return closes ? rest_.size() - tag.size() : kNowhere;
  }

  void take_tag() {
    const char type = rest_[1];
    if (type == '%' && end_of_bare_tag(0, "raw") != kNowhere) return take_raw();
    take(is_one_of(2, "-+") ? 3 : 2);
    if (type == '#') return take_comment();

    const int first_line = line_;
    const std::string_view marker = type == '{' ? "}}" : "%}";
    add(type == '{' ? kPrintBegin : kBlockBegin, "");
    open_braces_ = 0;
    for (skip_spaces(); !rest_.empty(); skip_spaces()) {
      const int line = line_;
      if (open_braces_ == 0 && accept_end(marker)) {
        return lexemes_.push_back({kTagEnd, line, std::string(marker)});
      }
      take_lexeme();
    }
    fail_at(first_line, fmt::format("expected '{}', but the template ended", marker));
  }

  void take_comment() {
    const std::size_t end = rest_.find("#}");
    if (end == kNowhere) fail_at(line_, "expected '#}', but the template ended");
    take(end > 0 && is_one_of(end - 1, "-+") ? end - 1 : end);
    accept_end("#}");
  }

  void take_raw() {
    take(end_of_bare_tag(0, "raw"));
    if (!accept("%}")) accept_end("%}");  // The line break after this tag is kept.
    std::size_t at = rest_.find("{%");
    while (at != kNowhere && end_of_bare_tag(at, "endraw") == kNowhere) {
      at = rest_.find("{%", at + 2);
    }
    if (at == kNowhere) fail_at(line_, "expected 'endraw', but the template ended");
    take_data(at);
    take(end_of_bare_tag(0, "endraw"));
    accept_end("%}");
  }

  void take_lexeme() {
    if (is_one_of(0, "'\"")) return take_string();
    if (is_one_of(0, "0123456789")) return take_number();
    if (const std::size_t size = end_of_name(); size > 0) {
      if (size > kLongestName) fail_at(line_, fmt::format("a name is over {} bytes", kLongestName));
      return add(kName, take(size));
    }
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (accept(pair)) return add(kSymbol, pair);
    }
    if (!is_one_of(0, "+-*/%~[](){}<>=.:|,")) {
      fail_at(line_, fmt::format("unexpected '{}'", take(first_character(rest_).size)));
    }
    if (rest_[0] == '{') ++open_braces_;
    if (rest_[0] == '}' && open_braces_ > 0) --open_braces_;
    add(kSymbol, take(1));
  }

  std::size_t end_of_name() const {
    std::size_t end = 0;
    while (end < rest_.size()) {
      const Utf8Character next = first_character(rest_.substr(end));
      if (next.code != '_' && !is_letter(next.code) && !is_digit(next.code)) break;
      end += next.size;
    }
    return end;
  }

  void take_number() {
    if (rest_[0] == '0' && is_one_of(1, "xXoObB")) return add(kNumber, take(end_of_name()));
    std::size_t end = rest_.find_first_not_of(kDigits);
    // In `pairs.0.1` these are two indices and not a float.
    const bool is_index = lexemes_.back().kind == kSymbol && lexemes_.back().text == ".";
    if (!is_index && is_one_of(end, ".") && is_one_of(end + 1, "0123456789")) {
      end = rest_.find_first_not_of(kDigits, end + 1);
    }
    if (!is_index && is_one_of(end, "eE")) {
      const std::size_t digits = end + (is_one_of(end + 1, "+-") ? 2 : 1);
      if (is_one_of(digits, "0123456789")) end = rest_.find_first_not_of(kDigits, digits);
    }
    add(kNumber, take(end));
  }

  void take_string() {
    const int first_line = line_;
    const std::string_view quote = take(1);
    std::string text;
    while (!accept(quote)) {
      if (rest_.empty()) fail_at(first_line, "expected a closing quote, but the template ended");
      if (accept("\\")) {
        take_escape(text);
      } else {
        text += take(1);
      }
    }
    lexemes_.push_back({kString, first_line, std::move(text)});
  }

  void take_escape(std::string& text) {
    constexpr std::string_view kLetters = "abfnrtv\\'\"";
    constexpr std::string_view kMeanings = "\a\b\f\n\r\t\v\\'\"";
    if (is_one_of(0, kLetters)) {
      text += kMeanings[kLetters.find(take(1))];
    } else if (is_one_of(0, "01234567")) {
      const std::size_t size = std::min<std::size_t>(rest_.find_first_not_of("01234567"), 3);
      append_utf8(text, take_code(std::min(size, rest_.size()), 8));
    } else if (is_one_of(0, "xuU")) {
      const char letter = take(1)[0];
      append_utf8(text, take_code(letter == 'x' ? 2 : letter == 'u' ? 4 : 8, 16));
    } else if (!accept("\n")) {
      text += '\\';
    }
  }

  char32_t take_code(std::size_t size, int base) {
    const std::string_view digits = take(size);
    std::uint32_t code = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), code, base).ptr;
    if (std::cmp_not_equal(end - digits.begin(), size) || code > 0x10FFFF ||
        (code >= 0xD800 && code <= 0xDFFF)) {
      fail_at(line_, fmt::format("the escape '{}' is not a character", to_valid_utf8(digits)));
    }
    return code;
  }

  std::string_view source_;
  std::string_view rest_;
  int line_ = 1;
  int open_braces_ = 0;  // Inside a dict, "}}" does not end the tag.
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  if (!is_valid_utf8(source)) invalid("the chat template is not valid UTF-8");
  const std::string text = normalize_lines(source);
  return Lexer(text).run();
}

void fail_at(int line, std::string_view message) {
  invalid("chat template, line {}: {}", line, message);
}

}  // namespace idem::jinja

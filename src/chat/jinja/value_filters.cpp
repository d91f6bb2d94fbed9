// The filters of strings and numbers.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

Text self_text(const Call& call) {
  return to_text(call.runtime, call.self);
}

Value string_filter(const Call& call) {
  return to_text(call.runtime, call.only_self());
}

Value safe(const Call& call) {
  return string_filter(call).text().with_markup(true);
}

Value escape(const Call& call) {
  return escape_html(call.runtime, string_filter(call).text());
}

Value default_filter(const Call& call) {
  const auto [fallback, if_false] = call.bind({{"default_value", ""}, {"boolean", false}});
  const bool missing = call.self.is<Undefined>() || (if_false.truthy() && !call.self.truthy());
  return missing ? fallback : call.self;
}

template <Case to>
Value case_filter(const Call& call) {
  return change_case(call.runtime, string_filter(call).text(), to);
}

// Unlike str.title, this begins a word only after a space, a hyphen or an opening bracket.
Value title(const Call& call) {
  Text result;
  bool begins_word = true;
  for (const Value item : characters(call.runtime, string_filter(call).text())) {
    const Text& character = item.text();
    result.append(call.runtime,
                  change_case(call.runtime, character, begins_word ? Case::kUpper : Case::kLower));
    begins_word = strip_spaces(character, Side::kLeft).empty() ||
                  character.view().find_first_of("-({[<") == 0;
  }
  return result;
}

Value trim(const Call& call) {
  const auto [set] = call.bind({{"chars", None{}}});
  return strip(call.runtime, self_text(call), set, Side::kBoth);
}

Value center_filter(const Call& call) {
  const auto [width] = call.bind({{"width", 80}});
  return center(call.runtime, self_text(call), width.integer(), " ");
}

Value replace_filter(const Call& call) {
  const auto [old, with, limit] = call.bind({{"old"}, {"new"}, {"count", None{}}});
  return replace(call.runtime, self_text(call), to_text(call.runtime, old),
                 to_text(call.runtime, with), limit.is<None>() ? -1 : limit.integer());
}

// A string is itself, and a number is that many spaces.
Text indentation(Runtime& runtime, const Value& width) {
  return width.is<Text>() ? width.text() : pad(runtime, "", width.integer(), " ", Side::kLeft);
}

Value indent(const Call& call) {
  Runtime& runtime = call.runtime;
  const auto [width, first, blank] = call.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text margin = indentation(runtime, width);
  Text text = call.self.text();
  text.append(runtime, "\n");
  const List lines = split_lines(runtime, text, false);
  Text result;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append(runtime, "\n");
    if (i == 0 ? first.truthy() : blank.truthy() || lines[i].truthy()) {
      result.append(runtime, margin);
    }
    result.append(runtime, lines[i].text());
  }
  return result;
}

Value truncate_filter(const Call& call) {
  Runtime& runtime = call.runtime;
  const auto [length, cut_words, end, leeway] =
      call.bind({{"length", 255}, {"killwords", false}, {"end", "..."}, {"leeway", 5}});
  const Value kept = apply(runtime, Operator::kSubtract, length, length_of(runtime, end.text()));
  if (kept.integer() < 0) invalid("'truncate' got a length shorter than its ending");
  const Value longest = apply(runtime, Operator::kAdd, length, leeway);
  if (!less(runtime, longest, length_of(runtime, call.self))) return call.self;
  Text result = get_slice(runtime, call.self, None{}, kept, None{}).text();
  if (!cut_words.truthy()) result = split(runtime, result, " ", 1, Side::kRight)[0].text();
  result.append(runtime, end.text());
  return result;
}

Value format(const Call& call) {
  if (!call.keywords.empty()) {
    return format_percent(call.runtime, self_text(call), globals().at("dict")(call));
  }
  List values(List::Kind::kTuple);
  for (const Value& value : call.positional) values.push(call.runtime, value);
  return format_percent(call.runtime, self_text(call), values);
}

// The version in `transformers`, which unlike Jinja's own does not escape HTML or sort keys.
Value tojson(const Call& call) {
  const auto [ensure_ascii, width, separators, sort_keys] = call.bind(
      {{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  JsonStyle style{.ensure_ascii = ensure_ascii.truthy(), .sort_keys = sort_keys.truthy()};
  if (!width.is<None>()) {
    style.indent = indentation(call.runtime, width);
    style.item_separator = ",";
  }
  if (!separators.is<None>()) {
    const List pair = items_of(call.runtime, separators);
    if (pair.size() != 2) invalid("expected 2 separators, but got {}", pair.size());
    style.item_separator = pair[0].text();
    style.key_separator = pair[1].text();
  }
  return to_json(call.runtime, call.self, style);
}

template <class T, class... Base>
std::optional<T> parse_number(Runtime& runtime, const Text& text, Base... base) {
  runtime.spend(text.size());
  std::string digits(strip_spaces(text, Side::kBoth).view());
  if (digits.starts_with('+') && !digits.starts_with("+-")) digits.erase(0, 1);
  if (!digits.starts_with('_') && !digits.ends_with('_')) std::erase(digits, '_');
  T number{};
  const char* end = digits.data() + digits.size();
  const auto result = std::from_chars(digits.data(), end, number, base...);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<double> as_float(const Call& call) {
  if (call.self.is<Text>()) return parse_number<double>(call.runtime, call.self.text());
  if (call.self.is_number() || call.self.is<Undefined>()) return call.self.number();
  return std::nullopt;
}

Value float_filter(const Call& call) {
  const auto [fallback] = call.bind({{"default", 0.0}});
  const std::optional<double> number = as_float(call);
  return number ? *number : fallback;
}

Value int_filter(const Call& call) {
  const auto [fallback, base] = call.bind({{"default", 0}, {"base", 10}});
  if (call.self.is_integer()) return call.self.integer();
  if (const auto* text = call.self.as<Text>()) {
    if (base.integer() < 2 || base.integer() > 36) invalid("expected a base from 2 to 36");
    const auto radix = static_cast<int>(base.integer());
    if (const auto number = parse_number<std::int64_t>(call.runtime, *text, radix)) return *number;
  }
  const std::optional<double> number = as_float(call);
  if (!number || !std::isfinite(*number)) return fallback;
  if (std::fabs(*number) >= 0x1p63) invalid("{} does not fit in a 64-bit integer", *number);
  return static_cast<std::int64_t>(*number);
}

Value abs_filter(const Call& call) {
  if (call.only_self().is<double>()) return std::fabs(call.self.number());
  return call.self.integer() < 0 ? negate(call.self) : call.self.integer();
}

Value round_filter(const Call& call) {
  const auto [precision, method] = call.bind({{"precision", 0}, {"method", "common"}});
  const std::int64_t digits = precision.integer();
  if (digits < 0 || digits > 18) invalid("expected a precision from 0 to 18, but got {}", digits);
  const std::string_view how = method.text().view();
  if (how == "common") {
    if (call.self.is_integer()) return call.self.integer();
    if (!(std::fabs(call.self.number()) < 0x1p52)) return call.self;  // It has no fraction.
    call.runtime.spend_on_float();
    // Python rounds the exact decimal value, and so does printing.
    const std::string rounded = fmt::format("{:.{}f}", call.self.number(), digits);
    return parse_number<double>(call.runtime, Text::borrow(rounded)).value_or(call.self.number());
  }
  if (how != "ceil" && how != "floor") {
    invalid("expected 'common', 'ceil' or 'floor', but got '{}'", excerpt(how));
  }
  const double scale = apply(call.runtime, Operator::kPower, 10, digits).number();
  const double scaled = call.self.number() * scale;
  return ((how == "ceil" ? std::ceil(scaled) : std::floor(scaled)) + 0.0) / scale;
}

}  // namespace

const Builtins& value_filters() {
  static const Builtins kFilters{
      {"abs", abs_filter},
      {"capitalize", case_filter<Case::kCapitalized>},
      {"center", center_filter},
      {"d", default_filter},
      {"default", default_filter},
      {"e", escape},
      {"escape", escape},
      {"float", float_filter},
      {"format", format},
      {"indent", indent},
      {"int", int_filter},
      {"lower", case_filter<Case::kLower>},
      {"replace", replace_filter},
      {"round", round_filter},
      {"safe", safe},
      {"string", string_filter},
      {"title", title},
      {"tojson", tojson},
      {"trim", trim},
      {"truncate", truncate_filter},
      {"upper", case_filter<Case::kUpper>},
  };
  return kFilters;
}

Value apply_filter(const Call& call) {
  const Runtime::Level level(call.runtime);
  call.runtime.spend_on_bytes(call.name.size());
  Builtin filter = find_builtin(value_filters(), call.name);
  if (filter == nullptr) filter = find_builtin(sequence_filters(), call.name);
  if (filter == nullptr) invalid("there is no filter named '{}'", excerpt(call.name));
  return filter(call);
}

}  // namespace idem::jinja

#include "chat/jinja/formatting.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

constexpr int kLargestNumber = 10'000;  // Of a width, precision or position.

// What both syntaxes say about one field.
struct Field {
  Text fill = " ";
  std::optional<Side> padded;  // By default numbers on the left, and strings on the right.
  bool zeros = false;
  char sign = '-';
  int width = 0;
  std::optional<int> precision;
  char type = 0;
};

class Reader {
 public:
  explicit Reader(const Text& text) : rest_(text) {}

  const Text& rest() const { return rest_; }
  void skip(std::size_t bytes) { rest_ = rest_.from(bytes); }

  // The next byte if it is one of these, and otherwise 0.
  char take_one_of(std::string_view set) {
    if (rest_.empty() || set.find(rest_.view()[0]) == kNowhere) return 0;
    const char taken = rest_.view()[0];
    skip(1);
    return taken;
  }

  Text take_until(std::string_view set) {
    const Text taken = rest_.part(0, std::min(rest_.view().find_first_of(set), rest_.size()));
    skip(taken.size());
    return taken;
  }

  int take_number() {
    int number = 0;
    while (const char digit = take_one_of("0123456789")) {
      number = number * 10 + (digit - '0');
      if (number > kLargestNumber) invalid("a number in a format is over {}", kLargestNumber);
    }
    return number;
  }

  void take_width_and_type(Field& field) {
    field.width = take_number();
    if (take_one_of(".") != 0) field.precision = take_number();
    field.type = take_one_of("srdixXofeg");
  }

  [[noreturn]] void refuse() const {
    invalid("a format is malformed or not supported at '{}'", excerpt(rest_.view()));
  }

 private:
  Text rest_;
};

std::string digits_of(Runtime& runtime, const Value& value, const Field& field) {
  const int precision = field.precision.value_or(6);
  if (field.type == 'f') return fmt::format("{:.{}f}", value.number(), precision);
  if (field.type == 'e') return fmt::format("{:.{}e}", value.number(), precision);
  if (field.type == 'g') return fmt::format("{:.{}g}", value.number(), precision);
  if (field.type == 'x') return fmt::format("{:x}", value.integer());
  if (field.type == 'X') return fmt::format("{:X}", value.integer());
  if (field.type == 'o') return fmt::format("{:o}", value.integer());
  if (field.precision) invalid("a precision needs the type f, e, g or s");
  if (field.type == 0) return std::string(to_text(runtime, value).view());
  if (value.is_integer()) return std::to_string(value.integer());
  return fmt::format("{:.0f}", std::trunc(value.number()) + 0.0);
}

Text format_field(Runtime& runtime, const Value& value, const Field& field) {
  if (field.type == 's' || field.type == 'r' || (field.type == 0 && !value.is_number())) {
    Text text = field.type == 'r' ? to_repr(runtime, value) : to_text(runtime, value);
    if (field.precision) {
      text = text.part(0, offset_of_character(runtime, text.view(), *field.precision));
    }
    return pad(runtime, text, field.width, field.fill, field.padded.value_or(Side::kRight));
  }
  std::string digits = digits_of(runtime, value, field);
  runtime.spend_on_float();
  runtime.spend(digits.size() + field.precision.value_or(0));
  if (field.sign != '-' && !digits.starts_with('-')) digits.insert(0, 1, field.sign);
  if (field.zeros && std::cmp_less(digits.size(), field.width)) {
    digits.insert(digits.find_first_not_of("+- "), field.width - digits.size(), '0');
  }
  return pad(runtime, Text::copy(runtime, digits), field.width, field.fill,
             field.padded.value_or(Side::kLeft));
}

Field read_percent_field(Reader& reader) {
  Field field{.padded = Side::kLeft};
  while (const char flag = reader.take_one_of("-0+ ")) {
    if (flag == '-') field.padded = Side::kRight;
    if (flag == '0') field.zeros = true;
    if (flag == '+' || flag == ' ') field.sign = flag;
  }
  field.zeros = field.zeros && field.padded == Side::kLeft;
  reader.take_width_and_type(field);
  if (field.type == 0) reader.refuse();
  return field;
}

Field read_brace_field(Reader& reader) {
  Field field;
  if (reader.take_one_of(":") == 0 || reader.rest().empty()) return field;
  const Text fill = reader.rest().character_at(0);
  if (fill.view() != "}" && Reader(reader.rest().from(fill.size())).take_one_of("<>^") != 0) {
    field.fill = fill;
    reader.skip(fill.size());
  }
  if (const char align = reader.take_one_of("<>^")) {
    field.padded = align == '<' ? Side::kRight : align == '>' ? Side::kLeft : Side::kBoth;
  }
  if (const char sign = reader.take_one_of("+- ")) field.sign = sign;
  field.zeros = reader.take_one_of("0") != 0;
  reader.take_width_and_type(field);
  return field;
}

Value brace_argument(const Call& call, const Text& name, std::size_t& next) {
  Reader number(name);
  const std::size_t position = name.empty() ? next++ : number.take_number();
  if (number.rest().empty() && position < call.positional.size()) return call.positional[position];
  const Value* value = call.keyword(name.view());
  if (value == nullptr) invalid("format() has no argument for {{{}}}", excerpt(name.view()));
  return *value;
}

}  // namespace

Text format_percent(Runtime& runtime, const Text& pattern, const Value& arguments) {
  runtime.spend(pattern.size());
  const auto* list = arguments.as<List>();
  const bool is_tuple = list != nullptr && list->kind() == List::Kind::kTuple;
  const List values = is_tuple ? *list : List::tuple(runtime, {arguments});
  std::size_t next = 0;
  Text result;
  for (Reader reader(pattern);;) {
    result.append(runtime, reader.take_until("%"));
    const Text percent = reader.rest();
    if (reader.take_one_of("%") == 0) break;
    if (reader.take_one_of("%") != 0) {
      result.append(runtime, percent.part(0, 1));
    } else if (reader.take_one_of("(") != 0) {
      const Text key = reader.take_until(")");
      const Value* value = arguments.dict().find(key);
      if (value == nullptr) invalid("the format's key '{}' is missing", excerpt(key.view()));
      reader.take_one_of(")");
      result.append(runtime, format_field(runtime, *value, read_percent_field(reader)));
    } else {
      if (next == values.size()) invalid("a format has more fields than its {} values", next);
      result.append(runtime, format_field(runtime, values[next++], read_percent_field(reader)));
    }
  }
  if (next < values.size() && arguments.as_dict() == nullptr) {
    invalid("a format has {} fields for {} values", next, values.size());
  }
  return result;
}

Text format_braces(const Call& call) {
  Runtime& runtime = call.runtime;
  runtime.spend(call.self.text().size());
  std::size_t next = 0;
  Text result;
  for (Reader reader(call.self.text());;) {
    result.append(runtime, reader.take_until("{}"));
    if (reader.rest().empty()) return result;
    const Text brace = reader.rest().part(0, 1);
    reader.skip(1);
    if (reader.take_one_of(brace.view()) != 0) {
      result.append(runtime, brace);
      continue;
    }
    if (brace.view() == "}") reader.refuse();
    Value value = brace_argument(call, reader.take_until("!:}"), next);
    if (reader.take_one_of("!") != 0) {
      const char conversion = reader.take_one_of("rs");
      if (conversion == 0) reader.refuse();
      value = conversion == 'r' ? to_repr(runtime, value) : to_text(runtime, value);
    }
    result.append(runtime, format_field(runtime, value, read_brace_field(reader)));
    if (reader.take_one_of("}") == 0) reader.refuse();
  }
}

}  // namespace idem::jinja

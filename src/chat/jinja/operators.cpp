#include "chat/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <compare>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/formatting.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

using enum Operator;

std::int64_t checked(Operator op, std::int64_t a, std::int64_t b) {
  std::int64_t result = 0;
  const bool overflows = op == kAdd        ? __builtin_add_overflow(a, b, &result)
                         : op == kSubtract ? __builtin_sub_overflow(a, b, &result)
                                           : __builtin_mul_overflow(a, b, &result);
  if (overflows) invalid("an integer does not fit in 64 bits");
  return result;
}

// By squaring, since libm's pow differs between machines.
template <class T, class Multiply>
T raise(T base, std::uint64_t exponent, Multiply multiply) {
  T result = 1;
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result = multiply(result, base);
    if (exponent > 1) base = multiply(base, base);
  }
  return result;
}

Value power(const Value& base, std::int64_t exponent) {
  if (base.is_integer() && exponent >= 0) {
    return raise(base.integer(), exponent, [](auto a, auto b) { return checked(kMultiply, a, b); });
  }
  if (exponent >= 0) return raise(base.number(), exponent, std::multiplies<>());
  if (base.number() == 0) invalid("division by zero");
  return 1 / raise(base.number(), -static_cast<std::uint64_t>(exponent), std::multiplies<>());
}

// Python's quotient rounds down, and its remainder takes the divisor's sign.
Value divide_integers(Operator op, std::int64_t a, std::int64_t b) {
  if (b == -1) return op == kModulo ? std::int64_t{0} : checked(kSubtract, 0, a);
  const bool adjust = a % b != 0 && (a < 0) != (b < 0);
  return op == kModulo ? a % b + (adjust ? b : 0) : a / b - (adjust ? 1 : 0);
}

Value divide_floats(Runtime& runtime, Operator op, double a, double b) {
  runtime.spend_on_float();
  const double rest = std::fmod(a, b);
  const bool adjust = rest != 0 && (rest < 0) != (b < 0);
  if (op == kModulo) return adjust ? rest + b : std::copysign(rest, b);
  return std::copysign(std::round((a - rest) / b) - (adjust ? 1 : 0), a / b);
}

Value arithmetic(Runtime& runtime, Operator op, const Value& left, const Value& right) {
  const double a = left.number();
  const double b = right.number();
  const bool integers = left.is_integer() && right.is_integer();
  if (op == kPower) return power(left, right.integer());
  if (op == kAdd || op == kSubtract || op == kMultiply) {
    if (integers) return checked(op, left.integer(), right.integer());
    return op == kAdd ? a + b : op == kSubtract ? a - b : a * b;
  }
  if (b == 0) invalid("division by zero");
  if (op == kDivide) return a / b;
  return integers ? divide_integers(op, left.integer(), right.integer())
                  : divide_floats(runtime, op, a, b);
}

// The same items in a list that can grow.
List growable(Runtime& runtime, const List& list) {
  if (list.kind() == List::Kind::kList || list.kind() == List::Kind::kTuple) return list;
  List copy;
  copy.extend(runtime, list);
  return copy;
}

Value add(Runtime& runtime, const Value& left, const Value& right) {
  if (const auto* text = left.as<Text>()) {
    const bool markup = text->is_markup() || right.text().is_markup();
    Text sum = markup ? escape_html(runtime, *text) : *text;
    sum.append(runtime, markup ? escape_html(runtime, right.text()) : right.text());
    return sum;
  }
  if (const auto* list = left.as<List>()) {
    if (!right.is<List>()) right.expected("a list");
    List sum = growable(runtime, *list);
    sum.extend(runtime, *right.as<List>());
    return sum;
  }
  if (!left.is_number()) left.expected("a string, list or number before '+'");
  return arithmetic(runtime, kAdd, left, right);
}

Value multiply(Runtime& runtime, const Value& left, const Value& right) {
  if (left.is_integer() && !right.is_number()) return multiply(runtime, right, left);
  if (const auto* text = left.as<Text>()) {
    Text result;
    result.append_repeated(runtime, *text, right.integer());
    return result;
  }
  if (const auto* list = left.as<List>()) {
    List result = growable(runtime, *list).part(0, 0);
    for (auto n = right.integer(); n > 0 && !list->empty(); --n) result.extend(runtime, *list);
    return result;
  }
  return arithmetic(runtime, kMultiply, left, right);
}

std::partial_ordering order(Runtime& runtime, const Value& left, const Value& right) {
  const Runtime::Level level(runtime);
  if (left.is_integer() && right.is_integer()) return left.integer() <=> right.integer();
  if (left.is_number()) return left.number() <=> right.number();
  if (const auto* text = left.as<Text>()) {
    runtime.spend_on_bytes(std::min(text->size(), right.text().size()));
    return text->view() <=> right.text().view();
  }
  const auto* a = left.as<List>();
  const auto* b = right.as<List>();
  if (a == nullptr) left.expected("a number, string or list to compare");
  if (b == nullptr) right.expected("a list");
  for (std::size_t i = 0; i < std::min(a->size(), b->size()); ++i) {
    if (!equal(runtime, (*a)[i], (*b)[i])) return order(runtime, (*a)[i], (*b)[i]);
  }
  return a->size() <=> b->size();
}

bool contains(Runtime& runtime, const Value& container, const Value& item) {
  if (const auto* text = container.as<Text>()) {
    return find(runtime, text->view(), item.text().view()) != kNowhere;
  }
  if (const Dict* dict = container.as_dict()) return dict->find(item) != nullptr;
  for (const Value candidate : items_of(runtime, container)) {
    if (equal(runtime, candidate, item)) return true;
  }
  return false;
}

bool equal_lists(Runtime& runtime, const List& a, const List& b) {
  if (a.kind() != b.kind() || a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!equal(runtime, a[i], b[i])) return false;
  }
  return true;
}

bool equal_dicts(Runtime& runtime, const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::ranges::all_of(a, [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.key);
           return other != nullptr && equal(runtime, entry.value, *other);
         });
}

}  // namespace

bool equal(Runtime& runtime, const Value& left, const Value& right) {
  const Runtime::Level level(runtime);
  if (const auto* a = left.as<Text>()) {
    const auto* b = right.as<Text>();
    if (b == nullptr || a->size() != b->size()) return false;
    runtime.spend(a->size() / 256);
    return a->view() == b->view();
  }
  if (left.is_number()) return right.is_number() && std::is_eq(order(runtime, left, right));
  if (left.is<List>() && right.is<List>()) {
    return equal_lists(runtime, *left.as<List>(), *right.as<List>());
  }
  if (left.identity() != nullptr && left.identity() == right.identity()) return true;
  if (left.is<const Dict*>() && right.is<const Dict*>()) {
    return equal_dicts(runtime, left.dict(), right.dict());
  }
  return (left.is<None>() && right.is<None>()) || (left.is<Undefined>() && right.is<Undefined>());
}

bool less(Runtime& runtime, const Value& left, const Value& right) {
  return std::is_lt(order(runtime, left, right));
}

Value negate(const Value& value) {
  return value.is_integer() ? Value(checked(kSubtract, 0, value.integer())) : -value.number();
}

Value apply(Runtime& runtime, Operator op, const Value& left, const Value& right) {
  switch (op) {
    case kAdd:
      return add(runtime, left, right);
    case kMultiply:
      return multiply(runtime, left, right);
    case kModulo:
      if (left.is<Text>()) return format_percent(runtime, left.text(), right);
      return arithmetic(runtime, op, left, right);
    case kConcatenate: {
      Text sum = to_text(runtime, left).with_markup(false);
      sum.append(runtime, to_text(runtime, right));
      return sum;
    }
    case kEqual:
      return equal(runtime, left, right);
    case kNotEqual:
      return !equal(runtime, left, right);
    case kLess:
      return less(runtime, left, right);
    case kLessOrEqual:
      return std::is_lteq(order(runtime, left, right));
    case kGreater:
      return std::is_gt(order(runtime, left, right));
    case kGreaterOrEqual:
      return std::is_gteq(order(runtime, left, right));
    case kIn:
      return contains(runtime, right, left);
    case kNotIn:
      return !contains(runtime, right, left);
    default:
      return arithmetic(runtime, op, left, right);
  }
}

}  // namespace idem::jinja

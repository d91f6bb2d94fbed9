#pragma once

#include <cstdint>

#include "chat/jinja/value.h"

namespace idem::jinja {

enum class Operator : std::uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

// As in Python, except that an integer which passes 64 bits is an Error.
Value apply(Runtime& runtime, Operator op, const Value& left, const Value& right);
Value negate(const Value& value);

bool equal(Runtime& runtime, const Value& left, const Value& right);
bool less(Runtime& runtime, const Value& left, const Value& right);

}  // namespace idem::jinja

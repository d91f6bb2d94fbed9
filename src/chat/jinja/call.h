#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "chat/jinja/value.h"

namespace idem::jinja {

struct Node;
class Scope;

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // Absent if the argument is required.
};

// One call of a function, method, filter or test.
struct Call {
  Runtime& runtime;
  std::string_view name;
  Value self;  // The method's object, or what is filtered or tested.
  std::pmr::vector<Value> positional = decltype(positional)(&runtime);
  std::pmr::vector<Dict::Entry> keywords = decltype(keywords)(&runtime);

  // One value for each parameter. Throws if an argument is missing or has no parameter.
  template <std::size_t N>
  std::array<Value, N> bind(const Parameter (&parameters)[N]) const {
    std::array<Value, N> values;
    bind_into(parameters, values);
    return values;
  }
  // For a call that takes no arguments.
  const Value& only_self() const;

  [[noreturn]] void refuse_count(std::size_t most) const;
  [[noreturn]] void refuse_keyword(std::string_view key) const;
  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
  const Value* keyword(std::string_view key) const;
};

using Builtin = Value (*)(const Call& call);

// A built-in bound to its object, or a macro with the scope that it was defined in.
struct Function {
  std::string_view name;
  Builtin builtin = nullptr;
  Value self;
  const Node* macro = nullptr;
  const Scope* scope = nullptr;  // Null once that scope has ended.
};

}  // namespace idem::jinja

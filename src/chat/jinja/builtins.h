// All that a template can call. None of it reaches outside the Runtime.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "chat/jinja/call.h"

namespace idem::jinja {

using Builtins = std::unordered_map<std::string_view, Builtin>;

const Builtins& value_filters();
const Builtins& sequence_filters();
const Builtins& tests();
const Builtins& globals();
const Builtins& string_methods();

// Null if there is none.
inline Builtin find_builtin(const Builtins& builtins, std::string_view name) {
  const auto found = builtins.find(name);
  return found != builtins.end() ? found->second : nullptr;
}

// These look up call.name, and throw if it is unknown.
Value apply_filter(const Call& call);
bool apply_test(const Call& call);

// The method bound to its object. One that would change the object is undefined, as it is in
// Jinja's immutable sandbox.
std::optional<Value> find_method(Runtime& runtime, const Value& object, std::string_view name);

}  // namespace idem::jinja

#include "chat/jinja/call.h"

#include <algorithm>

#include "base/error.h"

namespace idem::jinja {

const Value& Call::only_self() const {
  bind_into({}, {});
  return self;
}

void Call::refuse_count(std::size_t most) const {
  invalid("'{}' takes at most {} arguments, but got {}", name, most, positional.size());
}

void Call::refuse_keyword(std::string_view key) const {
  invalid("'{}' got the unexpected argument '{}'", name, excerpt(key));
}

void Call::bind_into(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) refuse_count(parameters.size());
  const auto rest = parameters.subspan(positional.size());
  for (const Dict::Entry& entry : keywords) {
    const std::string_view key = entry.key.text().view();
    if (std::ranges::find(rest, key, &Parameter::name) == rest.end()) refuse_keyword(key);
  }
  std::ranges::copy(positional, values.begin());
  for (std::size_t i = positional.size(); i < parameters.size(); ++i) {
    const Value* given = keyword(parameters[i].name);
    if (given == nullptr && !parameters[i].fallback) {
      invalid("'{}' needs the argument '{}'", name, parameters[i].name);
    }
    values[i] = given != nullptr ? *given : *parameters[i].fallback;
  }
}

const Value* Call::keyword(std::string_view key) const {
  for (const Dict::Entry& entry : keywords) {
    runtime.spend_on_bytes(key.size());
    if (entry.key.text().view() == key) return &entry.value;
  }
  return nullptr;
}

}  // namespace idem::jinja

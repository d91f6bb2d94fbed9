// The methods of dicts, lists and loops.
#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"

namespace idem::jinja {
namespace {

constexpr Builtin kMutating = nullptr;

Value get(const Call& call) {
  const auto [key, fallback] = call.bind({{"key"}, {"default", None{}}});
  const Value* value = call.self.dict().find(key);
  return value != nullptr ? *value : fallback;
}

Value copy(const Call& call) {
  return call.only_self();
}

Value count(const Call& call) {
  const auto [wanted] = call.bind({{"value"}});
  int matches = 0;
  for (const Value item : *call.self.as<List>()) matches += equal(call.runtime, item, wanted);
  return matches;
}

Value index_of(const Call& call) {
  const auto [wanted] = call.bind({{"value"}});
  const List& list = *call.self.as<List>();
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (equal(call.runtime, list[i], wanted)) return i;
  }
  invalid("'index' did not find the value in the list");
}

Value cycle(const Call& call) {
  if (call.positional.empty()) invalid("'cycle' needs at least one value");
  return call.positional[(*call.self.as<Loop*>())->index % call.positional.size()];
}

const Builtins* methods_of(const Value& object) {
  static const Builtins kDictMethods{
      {"copy", copy},
      {"get", get},
      {"items", [](const Call& call) -> Value { return call.only_self().dict().items(); }},
      {"keys", [](const Call& call) -> Value { return call.only_self().dict().keys(); }},
      {"values", [](const Call& call) -> Value { return call.only_self().dict().values(); }},
      {"clear", kMutating},
      {"pop", kMutating},
      {"popitem", kMutating},
      {"setdefault", kMutating},
      {"update", kMutating},
  };
  static const Builtins kListMethods{{"copy", copy}, {"count", count}, {"index", index_of}};
  static const Builtins kLoopMethods{{"cycle", cycle}};
  if (object.is<const Dict*>()) return &kDictMethods;
  if (object.is<Text>()) return &string_methods();
  if (object.is<List>()) return &kListMethods;
  return object.is<Loop*>() ? &kLoopMethods : nullptr;
}

}  // namespace

std::optional<Value> find_method(Runtime& runtime, const Value& object, std::string_view name) {
  const Builtins* methods = methods_of(object);
  if (methods == nullptr) return std::nullopt;
  const auto method = methods->find(name);
  if (method == methods->end()) return std::nullopt;
  if (method->second == kMutating) return Undefined{name};
  return runtime.make<Function>(name, method->second, object);
}

}  // namespace idem::jinja

// Jinja's tests, as in `x is defined`.
#include "base/error.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/operators.h"
#include "chat/jinja/printing.h"

namespace idem::jinja {
namespace {

using enum Operator;

template <class... Types>
Value is_one_of(const Call& call) {
  return (call.only_self().is<Types>() || ...);
}

template <bool wanted>
Value is_boolean(const Call& call) {
  return call.only_self().is<bool>() && call.self.truthy() == wanted;
}

template <Operator op>
Value compare(const Call& call) {
  const auto [other] = call.bind({{"other"}});
  return apply(call.runtime, op, call.self, other);
}

Value leaves(const Call& call, const Value& divisor, int remainder) {
  return equal(call.runtime, apply(call.runtime, kModulo, call.self, divisor), remainder);
}

Value is_sequence(const Call& call) {
  if (const auto* list = call.self.as<List>()) return list->kind() != List::Kind::kGenerator;
  return is_one_of<Text, const Dict*, Undefined>(call);
}

// Identity, which for the values that templates compare is equality within one type.
Value is_same_as(const Call& call) {
  const auto [other] = call.bind({{"other"}});
  return call.self.type_name() == other.type_name() && call.self.identity() == other.identity() &&
         equal(call.runtime, call.self, other);
}

Value ask_string(const Call& call, std::string_view method) {
  return string_methods().at(method)(
      {call.runtime, call.name, to_text(call.runtime, call.only_self())});
}

}  // namespace

const Builtins& tests() {
  static const Builtins kTests{
      {"boolean", is_one_of<bool>},
      {"callable", is_one_of<const Function*, Loop*, Undefined>},
      {"defined", [](const Call& call) -> Value { return !call.only_self().is<Undefined>(); }},
      {"divisibleby", [](const Call& call) { return leaves(call, call.bind({{"num"}})[0], 0); }},
      {"even", [](const Call& call) { return leaves(call, 2, 0); }},
      {"false", is_boolean<false>},
      {"float", is_one_of<double>},
      {"in", compare<kIn>},
      {"integer", is_one_of<std::int64_t>},
      {"iterable", is_one_of<List, Text, const Dict*, Undefined>},
      {"lower", [](const Call& call) { return ask_string(call, "islower"); }},
      {"mapping", is_one_of<const Dict*>},
      {"none", is_one_of<None>},
      {"number", is_one_of<bool, std::int64_t, double>},
      {"odd", [](const Call& call) { return leaves(call, 2, 1); }},
      {"sameas", is_same_as},
      {"sequence", is_sequence},
      {"string", is_one_of<Text>},
      {"true", is_boolean<true>},
      {"undefined", is_one_of<Undefined>},
      {"upper", [](const Call& call) { return ask_string(call, "isupper"); }},
      {"==", compare<kEqual>},
      {"eq", compare<kEqual>},
      {"equalto", compare<kEqual>},
      {"!=", compare<kNotEqual>},
      {"ne", compare<kNotEqual>},
      {"<", compare<kLess>},
      {"lt", compare<kLess>},
      {"lessthan", compare<kLess>},
      {"<=", compare<kLessOrEqual>},
      {"le", compare<kLessOrEqual>},
      {">", compare<kGreater>},
      {"gt", compare<kGreater>},
      {"greaterthan", compare<kGreater>},
      {">=", compare<kGreaterOrEqual>},
      {"ge", compare<kGreaterOrEqual>},
  };
  return kTests;
}

bool apply_test(const Call& call) {
  call.runtime.spend_on_bytes(call.name.size());
  const Builtin test = find_builtin(tests(), call.name);
  if (test == nullptr) invalid("there is no test named '{}'", excerpt(call.name));
  return test(call).truthy();
}

}  // namespace idem::jinja

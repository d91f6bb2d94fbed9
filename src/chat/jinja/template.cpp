// Evaluates a template by walking its tree.
#include "chat/jinja/template.h"

#include <algorithm>
#include <span>
#include <string>

#include "base/error.h"
#include "chat/jinja/access.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/printing.h"
#include "chat/jinja/scope.h"
#include "chat/jinja/syntax.h"

namespace idem::jinja {
namespace {

using enum Node::Kind;

// An Error with the line of the innermost node. The nodes around that one let it pass.
struct Failure {
  int line;
  std::string message;
};

enum class Flow : std::uint8_t { kNext, kBreakLoop, kContinueLoop };

std::span<const Node* const> parts_after_first(const Node& node) {
  return std::span(node.parts).subspan(1);
}

class Evaluator {
 public:
  Evaluator(Runtime& runtime, const Dict& variables) : runtime_(runtime), variables_(variables) {}

  Text capture(const Node& body, Scope& scope) {
    Text out;
    run(body, scope, out);
    return out;
  }

 private:
  Flow run(const Node& node, Scope& scope, Text& out) try {
    const Runtime::Level level(runtime_);
    switch (node.kind) {
      case kBlock:
        for (const Node* part : node.parts) {
          if (const Flow flow = run(*part, scope, out); flow != Flow::kNext) return flow;
        }
        return Flow::kNext;
      case kPrint:
        out.append(runtime_, to_text(runtime_, evaluate(node[0], scope)));
        return Flow::kNext;
      case kSet:
        assign(node[0], evaluate(node[1], scope), scope);
        return Flow::kNext;
      case kIf:
        return run_if(node, scope, out);
      case kFor:
        return run_for(node, scope, out);
      case kWith:
        return run_with(node, scope, out);
      default:
        return node.kind == kBreak ? Flow::kBreakLoop : Flow::kContinueLoop;
    }
  } catch (const Error& error) {
    throw Failure{node.line, error.what()};
  }

  Flow run_if(const Node& node, Scope& scope, Text& out) {
    std::size_t i = 0;
    for (; i + 1 < node.parts.size(); i += 2) {
      if (evaluate(node[i], scope).truthy()) return run(node[i + 1], scope, out);
    }
    return i < node.parts.size() ? run(node[i], scope, out) : Flow::kNext;
  }

  Flow run_with(const Node& node, Scope& scope, Text& out) {
    Scope inner(runtime_, &scope);
    for (const Node* set : parts_after_first(node)) {
      assign((*set)[0], evaluate((*set)[1], scope), inner);
    }
    return run(node[0], inner, out);
  }

  Flow run_for(const Node& node, Scope& scope, Text& out) {
    const Node& target = node[0];
    const Node* condition = node.parts[2];
    const List source = items_of(runtime_, evaluate(node[1], scope));
    auto* loop = runtime_.make<Loop>(condition != nullptr ? List() : source);
    std::size_t tried = 0;
    std::function<bool()> fetch;
    if (condition != nullptr) {
      fetch = [&] {
        Scope inner(runtime_, &scope);
        while (tried < source.size()) {
          const Value item = source[tried++];
          assign(target, item, inner);
          if (!evaluate(*condition, inner).truthy()) continue;
          loop->items.push(runtime_, item);
          return true;
        }
        return false;
      };
      loop->fetch = &fetch;
    }

    Scope inner(runtime_, &scope);
    for (std::size_t i = 0; loop->has(i); ++i) {
      loop->index = i;
      inner.clear();
      inner.set("loop", loop);
      assign(target, loop->items[i], inner);
      if (run(node[3], inner, out) == Flow::kBreakLoop) break;
    }
    loop->fetch = nullptr;
    return loop->items.empty() && node.parts[4] != nullptr ? run(node[4], inner, out) : Flow::kNext;
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == kVariable) return scope.set(target.name, value);
    if (target.kind == kAttribute) {
      const Value object = evaluate(target[0], scope);
      if (!object.is<Namespace>()) object.expected("a namespace to assign in");
      return object.as<Namespace>()->attributes->set(Text::borrow(target.name), value);
    }
    runtime_.spend();
    const List items = items_of(runtime_, value);
    if (items.size() != target.parts.size()) {
      invalid("expected {} values to unpack, but got {}", target.parts.size(), items.size());
    }
    for (std::size_t i = 0; i < items.size(); ++i) assign(target[i], items[i], scope);
  }

  Value evaluate(const Node& node, Scope& scope) try {
    const Runtime::Level level(runtime_);
    switch (node.kind) {
      case kVariable:
        return look_up(node.name, scope);
      case kList:
      case kTuple:
        return make_list(node, scope);
      case kDict:
        return make_dict(node, scope);
      case kAttribute:
        return get_attribute(runtime_, evaluate(node[0], scope), Text::borrow(node.name));
      case kSlice:
        return slice(node, scope);
      case kCall:
      case kFilter:
      case kTest:
        return call(node, scope);
      case kNot:
        return !evaluate(node[0], scope).truthy();
      case kNegate:
        return negate(evaluate(node[0], scope));
      case kItem:
      case kAnd:
      case kOr:
      case kBinary:
        return combine(node, scope);
      case kComparison:
        return compare(node, scope);
      case kConditional:
        if (evaluate(node[1], scope).truthy()) return evaluate(node[0], scope);
        return node.parts[2] != nullptr ? evaluate(node[2], scope) : Undefined{};
      case kCapture: {
        Scope inner(runtime_, &scope);
        return capture(node[0], inner);
      }
      case kMacro:
        return scope.define(node.name, node);
      default:
        return node.constant;
    }
  } catch (const Error& error) {
    throw Failure{node.line, error.what()};
  }

  Value look_up(std::string_view name, const Scope& scope) {
    if (const Value* value = scope.find(name)) return *value;
    if (const Value* value = variables_.find(Text::borrow(name))) return *value;
    const Builtin global = find_builtin(globals(), name);
    return global != nullptr ? Value(runtime_.make<Function>(name, global)) : Undefined{name};
  }

  List make_list(const Node& node, Scope& scope) {
    List list(node.kind == kTuple ? List::Kind::kTuple : List::Kind::kList);
    for (const Node* part : node.parts) list.push(runtime_, evaluate(*part, scope));
    return list;
  }

  const Dict* make_dict(const Node& node, Scope& scope) {
    Dict* dict = Dict::make(runtime_);
    for (std::size_t i = 0; i < node.parts.size(); i += 2) {
      const Value key = evaluate(node[i], scope);
      dict->set(key, evaluate(node[i + 1], scope));
    }
    return dict;
  }

  Value slice(const Node& node, Scope& scope) {
    std::array<Value, 4> parts;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i] = node.parts[i] != nullptr ? evaluate(node[i], scope) : None{};
    }
    return get_slice(runtime_, parts[0], parts[1], parts[2], parts[3]);
  }

  Value combine(const Node& node, Scope& scope) {
    const Value left = evaluate(node[0], scope);
    if (node.kind == kAnd) return left.truthy() ? evaluate(node[1], scope) : left;
    if (node.kind == kOr) return left.truthy() ? left : evaluate(node[1], scope);
    const Value right = evaluate(node[1], scope);
    if (node.kind == kItem) return get_item(runtime_, left, right);
    return apply(runtime_, node.op, left, right);
  }

  bool compare(const Node& node, Scope& scope) {
    Value left = evaluate(node[0], scope);
    for (const Node* operand : parts_after_first(node)) {
      const Value right = evaluate((*operand)[0], scope);
      if (!apply(runtime_, operand->op, left, right).truthy()) return false;
      left = right;
    }
    return true;
  }

  void add_argument(Call& call, const Node& argument, Scope& scope) {
    if (argument.kind == kKeyword) {
      return call.keywords.push_back({Text::borrow(argument.name), evaluate(argument[0], scope)});
    }
    if (argument.kind != kSpread) return call.positional.push_back(evaluate(argument, scope));
    const Value spread = evaluate(argument[0], scope);
    if (argument.name == "*") {
      for (const Value item : items_of(runtime_, spread)) call.positional.push_back(item);
    } else {
      call.keywords.insert(call.keywords.end(), spread.dict().begin(), spread.dict().end());
    }
  }

  Value call(const Node& node, Scope& scope) {
    Call call{runtime_, node.name, evaluate(node[0], scope)};
    for (const Node* argument : parts_after_first(node)) add_argument(call, *argument, scope);
    if (node.kind == kFilter) return apply_filter(call);
    if (node.kind == kTest) return apply_test(call);

    if (!call.self.is<const Function*>()) call.self.expected("a function");
    const Function& function = **call.self.as<const Function*>();
    call.name = function.name;
    call.self = function.self;
    return function.macro != nullptr ? call_macro(function, call) : function.builtin(call);
  }

  Value call_macro(const Function& function, const Call& call) {
    if (function.scope == nullptr) {
      invalid("the macro '{}' is called after the block that defined it has ended", call.name);
    }
    const Node& macro = *function.macro;
    const auto parameters = parts_after_first(macro);
    const std::size_t given = std::min(call.positional.size(), parameters.size());
    Scope scope(runtime_, function.scope);
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      const Node& parameter = *parameters[i];
      const Value* value = i < given ? &call.positional[i] : call.keyword(parameter.name);
      scope.set(parameter.name, value != nullptr                ? *value
                                : parameter.parts[0] != nullptr ? evaluate(parameter[0], scope)
                                                                : Undefined{parameter.name});
    }

    List varargs(List::Kind::kTuple);
    for (const Value& value : std::span(call.positional).subspan(given)) {
      if (!macro.takes_varargs) call.refuse_count(given);
      varargs.push(runtime_, value);
    }
    Dict* kwargs = macro.takes_kwargs ? Dict::make(runtime_) : nullptr;
    const auto rest = parameters.subspan(given);
    for (const auto& [key, value] : call.keywords) {
      const std::string_view name = key.text().view();
      runtime_.spend(rest.size());
      if (std::ranges::find(rest, name, &Node::name) != rest.end()) continue;
      if (kwargs == nullptr) call.refuse_keyword(name);
      kwargs->set(key, value);
    }
    if (macro.takes_varargs) scope.set("varargs", varargs);
    if (macro.takes_kwargs) scope.set("kwargs", kwargs);
    return capture(macro[0], scope);
  }

  Runtime& runtime_;
  const Dict& variables_;
};

}  // namespace

Template::Template(std::string_view source) : syntax_(std::make_shared<Syntax>(source)) {}

Text Template::render(Runtime& runtime, const Dict& variables) const {
  Scope scope(runtime, nullptr);
  try {
    return Evaluator(runtime, variables).capture(*syntax_->root, scope);
  } catch (const Failure& failure) {
    fail_at(failure.line, failure.message);
  }
}

}  // namespace idem::jinja

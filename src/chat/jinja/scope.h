#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "chat/jinja/call.h"

namespace idem::jinja {

// The variables of the template, one turn of a loop, or one call of a macro. It lives on the stack,
// so that a long loop costs the runtime no memory.
class Scope {
 public:
  Scope(Runtime& runtime, const Scope* parent) : runtime_(runtime), parent_(parent) {}
  Scope(const Scope&) = delete;
  ~Scope() { clear(); }

  // Looks here, and then outwards.
  const Value* find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
      const std::size_t at = scope->position(name);
      if (at < scope->variables_.size()) return &scope->variables_[at].second;
    }
    return nullptr;
  }

  void set(std::string_view name, const Value& value) {
    const std::size_t at = position(name);
    if (at == variables_.size()) variables_.emplace_back(name, value);
    variables_[at].second = value;
  }

  // A macro that can see this scope until it is cleared.
  const Function* define(std::string_view name, const Node& macro) {
    return macros_.emplace_back(runtime_.make<Function>(name, nullptr, Value(), &macro, this));
  }

  void clear() {
    for (Function* macro : macros_) macro->scope = nullptr;
    macros_.clear();
    variables_.clear();
  }

 private:
  std::size_t position(std::string_view name) const {
    std::size_t at = 0;
    while (at < variables_.size() && variables_[at].first != name) ++at;
    runtime_.spend(1 + at / 8);
    return at;
  }

  Runtime& runtime_;
  const Scope* parent_;
  std::vector<std::pair<std::string_view, Value>> variables_;
  std::vector<Function*> macros_;
};

}  // namespace idem::jinja

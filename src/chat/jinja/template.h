#pragma once

#include <memory>
#include <string_view>

#include "chat/jinja/value.h"

namespace idem::jinja {

struct Syntax;

// A Jinja template under the settings that `transformers` gives chat templates. Immutable, so
// threads may share one if each has its own Runtime. Errors name the template's line.
class Template {
 public:
  explicit Template(std::string_view source);

  // `variables` belongs to the runtime. The result lives as long as both the runtime and this.
  Text render(Runtime& runtime, const Dict& variables) const;

 private:
  std::shared_ptr<const Syntax> syntax_;
};

}  // namespace idem::jinja

#pragma once

#include "chat/jinja/call.h"

namespace idem::jinja {

// Python's `pattern % arguments`.
Text format_percent(Runtime& runtime, const Text& pattern, const Value& arguments);

// Python's `self.format(...)`, for fields that are empty, a position or a name.
Text format_braces(const Call& call);

}  // namespace idem::jinja

// Reading parts of values: a.b, a[b], a[b:c:d], and iteration.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "chat/jinja/value.h"

namespace idem::jinja {

// The `loop` variable.
struct Loop {
  List items;
  std::size_t index = 0;
  // A loop's `if` is applied as late as possible, so that it sees what the body has changed. While
  // such a loop runs, this adds the next accepted item, or returns false.
  const std::function<bool()>* fetch = nullptr;

  bool has(std::size_t position) const;
};

// As in Jinja, a.b tries methods before items, and a[b] items before methods.
Value get_attribute(Runtime& runtime, const Value& object, const Text& name);
Value get_item(Runtime& runtime, const Value& object, const Value& key);
// Each bound is an integer or none.
Value get_slice(Runtime& runtime, const Value& object, const Value& start, const Value& stop,
                const Value& step);

// How many of start, start + step, ... come before stop. The step is not zero.
std::size_t count_steps(std::int64_t start, std::int64_t stop, std::int64_t step);

// What a loop over the value visits.
List items_of(Runtime& runtime, const Value& value);
std::size_t length_of(Runtime& runtime, const Value& value);

}  // namespace idem::jinja

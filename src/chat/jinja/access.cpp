#include "chat/jinja/access.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "chat/jinja/builtins.h"
#include "chat/jinja/text_algorithms.h"

namespace idem::jinja {
namespace {

std::optional<Value> loop_attribute(const Loop& loop, std::string_view name) {
  if (name == "index") return loop.index + 1;
  if (name == "index0") return loop.index;
  if (name == "first") return loop.index == 0;
  if (name == "last") return !loop.has(loop.index + 1);
  if (name == "previtem" && loop.index > 0) return loop.items[loop.index - 1];
  if (name == "nextitem" && loop.has(loop.index + 1)) return loop.items[loop.index + 1];
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name != "length" && name != "revindex" && name != "revindex0") return std::nullopt;
  loop.has(SIZE_MAX);
  if (name == "length") return loop.items.size();
  return loop.items.size() - loop.index - (name == "revindex0" ? 1 : 0);
}

std::optional<Value> find_attribute(Runtime& runtime, const Value& object, const Text& name) {
  runtime.spend_on_bytes(name.size());
  if (const auto* space = object.as<Namespace>()) {
    const Value* value = space->attributes->find(name);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  if (const auto* loop = object.as<Loop*>()) {
    if (const auto value = loop_attribute(**loop, name.view())) return value;
  }
  return find_method(runtime, object, name.view());
}

std::optional<Value> find_item(Runtime& runtime, const Value& object, const Value& key) {
  if (const Dict* dict = object.as_dict()) {
    const Value* value = dict->find(key);
    return value != nullptr ? std::optional(*value) : std::nullopt;
  }
  if (!key.is_integer() || !(object.is<List>() || object.is<Text>())) return std::nullopt;
  const auto size = static_cast<std::int64_t>(length_of(runtime, object));
  const std::int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return std::nullopt;
  if (const auto* list = object.as<List>()) return (*list)[index];
  return object.text().character_at(offset_of_character(runtime, object.text().view(), index));
}

void require_defined(const Value& object) {
  if (object.is<Undefined>()) object.expected("a value to look into");
}

}  // namespace

bool Loop::has(std::size_t position) const {
  while (position >= items.size()) {
    if (fetch == nullptr || !(*fetch)()) return false;
  }
  return true;
}

Value get_attribute(Runtime& runtime, const Value& object, const Text& name) {
  require_defined(object);
  if (const auto value = find_attribute(runtime, object, name)) return *value;
  return find_item(runtime, object, name).value_or(Undefined{name.view()});
}

Value get_item(Runtime& runtime, const Value& object, const Value& key) {
  require_defined(object);
  if (const auto value = find_item(runtime, object, key)) return *value;
  if (!key.is<Text>()) return Undefined{};
  return find_attribute(runtime, object, key.text()).value_or(Undefined{key.text().view()});
}

std::size_t count_steps(std::int64_t start, std::int64_t stop, std::int64_t step) {
  if (step > 0 ? start >= stop : start <= stop) return 0;
  // Unsigned, since the distance may not fit otherwise.
  const auto distance = static_cast<std::uint64_t>(stop) - static_cast<std::uint64_t>(start);
  const auto stride = static_cast<std::uint64_t>(step);
  return (step > 0 ? (distance - 1) / stride : (-distance - 1) / -stride) + 1;
}

Value get_slice(Runtime& runtime, const Value& object, const Value& start, const Value& stop,
                const Value& step) {
  if (!object.is<List>() && !object.is<Text>()) object.expected("a list or string to slice");
  const auto size = static_cast<std::int64_t>(length_of(runtime, object));
  const std::int64_t stride = step.is<None>() ? 1 : step.integer();
  if (stride == 0) invalid("a slice's step cannot be zero");
  const std::int64_t lowest = stride > 0 ? 0 : -1;
  const std::int64_t highest = lowest + size;
  const auto resolve = [&](const Value& bound, std::int64_t fallback) {
    if (bound.is<None>()) return fallback;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), lowest, highest);
  };
  const std::int64_t first = resolve(start, stride > 0 ? lowest : highest);
  const std::size_t count =
      count_steps(first, resolve(stop, stride > 0 ? highest : lowest), stride);

  if (const auto* text = object.as<Text>(); text != nullptr && stride == 1) {
    const Text tail = text->from(offset_of_character(runtime, text->view(), first));
    return tail.part(0, offset_of_character(runtime, tail.view(), count));
  }
  const List items = items_of(runtime, object);
  if (stride == 1 && items.kind() != List::Kind::kRange) return items.part(first, first + count);
  List picked(items.kind() == List::Kind::kTuple ? List::Kind::kTuple : List::Kind::kList);
  for (std::size_t i = 0; i < count; ++i) picked.push(runtime, items[first + i * stride]);
  return object.is<Text>() ? Value(join(runtime, picked, "")) : picked;
}

List items_of(Runtime& runtime, const Value& value) {
  if (const auto* list = value.as<List>()) return *list;
  if (const auto* text = value.as<Text>()) return characters(runtime, *text);
  if (const Dict* dict = value.as_dict()) return dict->keys();
  if (!value.is<Undefined>()) value.expected("a list, string or dict");
  return List();
}

std::size_t length_of(Runtime& runtime, const Value& value) {
  if (const auto* text = value.as<Text>()) return count_characters(runtime, text->view());
  if (const Dict* dict = value.as_dict()) return dict->size();
  return items_of(runtime, value).size();
}

}  // namespace idem::jinja

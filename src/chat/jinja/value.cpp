#include "chat/jinja/value.h"

#include <array>
#include <functional>
#include <memory>

#include "base/error.h"
#include "chat/jinja/operators.h"

namespace idem::jinja {
namespace {

// Equal values hash alike, 1, 1.0 and true included.
std::size_t hash_of(Runtime& runtime, const Value& key) {
  const Runtime::Level level(runtime);
  if (const auto* text = key.as<Text>()) {
    runtime.spend_on_bytes(text->size());
    return std::hash<std::string_view>()(text->view());
  }
  if (key.is_number()) return std::hash<double>()(key.number());
  std::size_t hash = 0;
  if (const auto* list = key.as<List>()) {
    for (const Value item : *list) hash = hash * 31 + hash_of(runtime, item);
  }
  return hash;
}

}  // namespace

List List::tuple(Runtime& runtime, std::initializer_list<Value> items) {
  List list(Kind::kTuple);
  for (const Value& item : items) list.push(runtime, item);
  return list;
}

List List::range(Runtime& runtime, std::int64_t start, std::int64_t step, std::size_t size) {
  List list = tuple(runtime, {start, step});
  list.kind_ = Kind::kRange;
  list.size_ = static_cast<std::uint32_t>(size);
  return list;
}

List List::part(std::size_t begin, std::size_t end) const {
  List list = *this;
  list.data_ += begin;
  list.size_ = static_cast<std::uint32_t>(end - begin);
  return list;
}

void List::push(Runtime& runtime, const Value& item) {
  runtime.spend();
  if (buffer_ == nullptr || data_ + size_ != buffer_->used_end ||
      buffer_->used_end == buffer_->end) {
    const std::size_t capacity = 2 * size() + 2;
    auto* items = static_cast<Value*>(runtime.allocate(capacity * sizeof(Value), alignof(Value)));
    buffer_ =
        runtime.make<Buffer>(std::uninitialized_copy_n(data_, size_, items), items + capacity);
    data_ = items;
  }
  std::construct_at(buffer_->used_end++, item);
  ++size_;
}

void List::extend(Runtime& runtime, const List& items) {
  for (const Value item : items) push(runtime, item);
}

const void* Value::identity() const {
  if (const auto* space = as<Namespace>()) return space->attributes;
  if (const auto* loop = as<Loop*>()) return *loop;
  if (const auto* function = as<const Function*>()) return *function;
  return as_dict();
}

bool Value::truthy() const {
  if (is_number()) return number() != 0;
  if (const auto* text = as<Text>()) return !text->empty();
  if (const auto* list = as<List>())
    return !list->empty() || list->kind() == List::Kind::kGenerator;
  if (const Dict* dict = as_dict()) return dict->size() != 0;
  return !is<Undefined>() && !is<None>();
}

std::string_view Value::type_name() const {
  static constexpr std::array kNames{
      "an undefined value", "none",   "a boolean", "an integer",  "a float",
      "a string",           "a list", "a dict",    "a namespace", "a loop",
      "a function"};
  static_assert(kNames.size() == std::variant_size_v<decltype(data_)>);
  return kNames[data_.index()];
}

std::int64_t Value::integer() const {
  if (const auto* integer = as<std::int64_t>()) return *integer;
  if (const auto* boolean = as<bool>()) return *boolean ? 1 : 0;
  expected("an integer");
}

double Value::number() const {
  if (const auto* real = as<double>()) return *real;
  if (!is_integer()) expected("a number");
  return static_cast<double>(integer());
}

const Text& Value::text() const {
  if (!is<Text>()) expected("a string");
  return *as<Text>();
}

const Dict& Value::dict() const {
  if (as_dict() == nullptr) expected("a dict");
  return *as_dict();
}

void Value::expected(std::string_view what) const {
  if (const auto* undefined = as<Undefined>(); undefined != nullptr && !undefined->name.empty()) {
    invalid("expected {}, but '{}' is undefined", what, excerpt(undefined->name));
  }
  invalid("expected {}, but got {}", what, type_name());
}

Dict* Dict::make(Runtime& runtime, std::initializer_list<Entry> entries) {
  auto* dict = runtime.make<Dict>(runtime);
  dict->entries_.reserve(entries.size());
  for (const auto& [key, value] : entries) dict->set(key, value);
  return dict;
}

std::size_t Dict::position(const Value& key, std::size_t hash) const {
  for (auto it = index_.lower_bound(hash); it != index_.end() && it->first == hash; ++it) {
    if (equal(*runtime_, entries_[it->second].key, key)) return it->second;
  }
  return size();
}

const Value* Dict::find(const Value& key) const {
  const std::size_t at = position(key, hash_of(*runtime_, key));
  return at < size() ? &entries_[at].value : nullptr;
}

void Dict::set(const Value& key, const Value& value) {
  const std::size_t hash = hash_of(*runtime_, key);
  const std::size_t at = position(key, hash);
  if (at < size()) {
    entries_[at].value = value;
  } else {
    entries_.push_back({key, value});
    index_.emplace(hash, at);
  }
}

List Dict::keys() const {
  List list;
  for (const Entry& entry : entries_) list.push(*runtime_, entry.key);
  return list;
}

List Dict::values() const {
  List list;
  for (const Entry& entry : entries_) list.push(*runtime_, entry.value);
  return list;
}

List Dict::items() const {
  List list;
  for (const auto& [key, value] : entries_) {
    list.push(*runtime_, List::tuple(*runtime_, {key, value}));
  }
  return list;
}

}  // namespace idem::jinja

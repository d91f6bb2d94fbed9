// The values of a template, which are Python's. All live in a Runtime and are immutable once
// built, except for namespaces.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <string_view>
#include <variant>
#include <vector>

#include "chat/jinja/runtime.h"
#include "chat/jinja/text.h"

namespace idem::jinja {

class Value;
class Dict;
struct Function;
struct Loop;

// What a missing variable, attribute or item gives. It prints as nothing and is an empty sequence.
struct Undefined {
  std::string_view name;
};

struct None {};

struct Namespace {
  Dict* attributes;
};

// A sequence. Like Text it is a view that grows in place when it can.
class List {
 public:
  enum class Kind : std::uint8_t {
    kList,
    kTuple,
    kRange,      // Holds only its start and step.
    kGenerator,  // What `map` and `select` give. It is true even when empty.
  };

  struct Iterator {
    const List* list;
    std::size_t index;

    Value operator*() const;
    void operator++() { ++index; }
    bool operator==(const Iterator&) const = default;
  };

  explicit List(Kind kind = Kind::kList) : kind_(kind) {}
  static List tuple(Runtime& runtime, std::initializer_list<Value> items);
  static List range(Runtime& runtime, std::int64_t start, std::int64_t step, std::size_t size);

  Kind kind() const { return kind_; }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  Value operator[](std::size_t index) const;
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size_}; }

  // These two do not apply to a range.
  List part(std::size_t begin, std::size_t end) const;
  void push(Runtime& runtime, const Value& item);

  void extend(Runtime& runtime, const List& items);

 private:
  struct Buffer {
    Value* used_end;
    Value* end;
  };

  const Value* data_ = nullptr;
  Buffer* buffer_ = nullptr;
  std::uint32_t size_ = 0;
  Kind kind_;
};

class Value {
 public:
  Value() = default;
  Value(Undefined undefined) : data_(undefined) {}
  Value(None none) : data_(none) {}
  Value(bool boolean) : data_(boolean) {}
  Value(int integer) : data_(std::int64_t{integer}) {}
  Value(std::int64_t integer) : data_(integer) {}
  Value(std::size_t count) : data_(static_cast<std::int64_t>(count)) {}
  Value(double real) : data_(real) {}
  Value(const char* constant) : data_(Text(constant)) {}
  Value(Text text) : data_(text) {}
  Value(List list) : data_(list) {}
  Value(const Dict* dict) : data_(dict) {}
  Value(Namespace space) : data_(space) {}
  Value(Loop* loop) : data_(loop) {}
  Value(const Function* function) : data_(function) {}

  template <class T>
  bool is() const {
    return std::holds_alternative<T>(data_);
  }
  // Null if it holds another type.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&data_);
  }
  const Dict* as_dict() const { return is<const Dict*>() ? *as<const Dict*>() : nullptr; }
  // The address of a dict, namespace, loop or function, and null for the other types.
  const void* identity() const;

  // As in Python, a bool is an integer.
  bool is_integer() const { return is<std::int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<double>(); }
  bool truthy() const;
  std::string_view type_name() const;

  // These throw an Error that names what it holds instead.
  std::int64_t integer() const;
  double number() const;
  const Text& text() const;
  const Dict& dict() const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  std::variant<Undefined, None, bool, std::int64_t, double, Text, List, const Dict*, Namespace,
               Loop*, const Function*>
      data_;
};

inline Value List::operator[](std::size_t index) const {
  if (kind_ != Kind::kRange) return data_[index];
  return data_[0].integer() + static_cast<std::int64_t>(index) * data_[1].integer();
}

inline Value List::Iterator::operator*() const {
  return (*list)[index];
}

// A mapping that keeps the order of insertion.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  explicit Dict(Runtime& runtime) : runtime_(&runtime), entries_(&runtime), index_(&runtime) {}
  static Dict* make(Runtime& runtime, std::initializer_list<Entry> entries = {});

  const Value* find(const Value& key) const;
  void set(const Value& key, const Value& value);

  std::size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  List keys() const;
  List values() const;
  List items() const;

 private:
  std::size_t position(const Value& key, std::size_t hash) const;

  Runtime* runtime_;
  std::pmr::vector<Entry> entries_;
  // From hashes to positions. A tree, since crafted keys could fill one bucket of a table.
  std::pmr::multimap<std::size_t, std::size_t> index_;
};

}  // namespace idem::jinja

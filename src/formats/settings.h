#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace idem {

// The named values of a GGUF header or of a JSON file. JSON's nested objects become dotted keys
// ("rope_scaling.factor"), and a null is absent.
//
// Values are read as one of these types, and any other request is an Error that names the key:
//
//   bool, int, std::int64_t, float, double, std::string_view
//   a std::vector of int, std::int64_t, float or std::string_view
//
// An integer reads as a float, and a lone value as a list of one. Strings are not copied: they
// live as long as any copy of these settings.
class Settings {
 public:
  // GGUF's value types, by their numbers. kNested stands for a JSON object, or for the elements of
  // a list that are not all alike. It can be tested for, but not read.
  enum class Type : std::uint8_t {
    kU8,
    kI8,
    kU16,
    kI16,
    kU32,
    kI32,
    kF32,
    kBool,
    kString,
    kNested,
    kU64,
    kI64,
    kF64
  };

  // Values stay in GGUF's encoding, so that a vocabulary costs nothing until it is asked for.
  struct Value {
    Type type = Type::kU8;  // Of a list, its elements'.
    bool is_list = false;
    std::uint64_t count = 1;
    std::string_view bytes;
    std::shared_ptr<const void> owner;
  };
  using Values = std::map<std::string, Value, std::less<>>;

  // Zero for strings and nested values.
  static std::size_t size_of(Type type);

  // `source` is what errors call the file.
  explicit Settings(std::string source = "the model") : source_(std::move(source)) {}
  static Settings from_json(std::string_view text, std::string source);

  bool has(std::string_view key) const { return values_.contains(key); }

  template <class T>
  T get(std::string_view key) const;
  template <class T>
  T get(std::string_view key, T fallback) const {
    if (has(key)) return get<T>(key);
    return fallback;
  }
  template <class T>
  std::optional<T> find(std::string_view key) const {
    return has(key) ? std::optional<T>(get<T>(key)) : std::nullopt;
  }

  // T is bool, int, std::uint32_t, std::int64_t, float, double or std::string, or a vector of
  // any of these but bool and std::uint32_t.
  template <class T>
  void set(std::string key, const T& value);
  void set_encoded(std::string key, Value value) { values_[std::move(key)] = std::move(value); }
  void erase(const std::string& key) { values_.erase(key); }

  const Values& values() const { return values_; }

 private:
  std::string source_;
  Values values_;
};

}  // namespace idem

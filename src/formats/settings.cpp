#include "formats/settings.h"

#include <array>
#include <bit>
#include <cmath>
#include <type_traits>

#include "base/error.h"
#include "formats/gguf.h"
#include "formats/source_file.h"

namespace idem {
namespace {

static_assert(std::endian::native == std::endian::little, "GGUF and safetensors are little-endian");

using Type = Settings::Type;

template <class T>
constexpr bool kIsList = false;
template <class T>
constexpr bool kIsList<std::vector<T>> = true;

template <class T>
T take(std::string_view& bytes) {
  const T value = decoded<T>(bytes);
  bytes.remove_prefix(sizeof value);
  return value;
}

// Removes the first element of `bytes`, and calls `visit` with it in its widest type.
template <class Visitor>
auto take_element(Type type, std::string_view& bytes, const Visitor& visit) {
  switch (type) {
    case Type::kU8:
      return visit(std::uint64_t{take<std::uint8_t>(bytes)});
    case Type::kU16:
      return visit(std::uint64_t{take<std::uint16_t>(bytes)});
    case Type::kU32:
      return visit(std::uint64_t{take<std::uint32_t>(bytes)});
    case Type::kU64:
      return visit(take<std::uint64_t>(bytes));
    case Type::kI8:
      return visit(std::int64_t{take<std::int8_t>(bytes)});
    case Type::kI16:
      return visit(std::int64_t{take<std::int16_t>(bytes)});
    case Type::kI32:
      return visit(std::int64_t{take<std::int32_t>(bytes)});
    case Type::kI64:
      return visit(take<std::int64_t>(bytes));
    case Type::kF32:
      return visit(double{take<float>(bytes)});
    case Type::kF64:
      return visit(take<double>(bytes));
    case Type::kBool:
      return visit(take<std::uint8_t>(bytes) != 0);
    case Type::kString: {
      const auto size = take<std::uint64_t>(bytes);
      const std::string_view text = bytes.substr(0, size);
      bytes.remove_prefix(size);
      return visit(text);
    }
    case Type::kNested:
      break;
  }
  return visit(nullptr);
}

template <class T>
constexpr bool kIsInteger = std::is_integral_v<T> && !std::is_same_v<T, bool>;

template <class T, class From>
std::optional<T> converted(From from) {
  if constexpr (kIsInteger<T> && kIsInteger<From>) {
    if (std::in_range<T>(from)) return static_cast<T>(from);
  } else if constexpr (std::is_floating_point_v<T> &&
                       (kIsInteger<From> || std::is_same_v<From, double>)) {
    return static_cast<T>(from);
  } else if constexpr (std::is_same_v<T, From>) {
    return from;
  }
  return std::nullopt;
}

template <class T>
std::string_view noun() {
  if (std::is_same_v<T, bool>) return "true or false";
  if (std::is_same_v<T, int>) return "a 32-bit integer";
  if (std::is_same_v<T, std::int64_t>) return "a 64-bit integer";
  return std::is_floating_point_v<T> ? "a number" : "a string";
}

template <class From>
std::string shown(From from) {
  if constexpr (std::is_same_v<From, std::nullptr_t>) {
    return "a nested or mixed value";
  } else if constexpr (std::is_same_v<From, std::string_view>) {
    return quoted_text(from);
  } else if constexpr (std::is_same_v<From, double>) {
    return fmt::format("{:#}", from);
  } else {
    return fmt::format("{}", from);
  }
}

template <class T>
constexpr Type type_of() {
  if (std::is_same_v<T, bool>) return Type::kBool;
  if (std::is_same_v<T, int>) return Type::kI32;
  if (std::is_same_v<T, std::uint32_t>) return Type::kU32;
  if (std::is_same_v<T, std::int64_t>) return Type::kI64;
  if (std::is_same_v<T, float>) return Type::kF32;
  return std::is_same_v<T, double> ? Type::kF64 : Type::kString;
}

}  // namespace

std::size_t Settings::size_of(Type type) {
  constexpr std::array<std::size_t, 13> kSizes{1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  return kSizes.at(static_cast<std::size_t>(type));
}

template <class T>
T Settings::get(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) invalid("{} has no setting {}", source_, quoted_text(key));
  const Value& value = found->second;
  std::string_view bytes = value.bytes;
  const auto next = [&]<class Element>(std::type_identity<Element>) {
    return take_element(value.type, bytes, [&](auto from) {
      if (const std::optional<Element> element = converted<Element>(from)) return *element;
      invalid("{} in {} holds {}; expected {}", quoted_text(key), source_, shown(from),
              noun<Element>());
    });
  };

  if constexpr (kIsList<T>) {
    T list;
    list.reserve(value.count);
    while (list.size() < value.count) {
      list.push_back(next(std::type_identity<typename T::value_type>()));
    }
    return list;
  } else {
    if (value.is_list) {
      invalid("{} in {} holds a list of {}; expected {}", quoted_text(key), source_, value.count,
              noun<T>());
    }
    const T one = next(std::type_identity<T>());
    if constexpr (std::is_floating_point_v<T>) {
      if (!std::isfinite(one)) {
        invalid("{} in {} holds {}; expected a finite number", quoted_text(key), source_, one);
      }
    }
    return one;
  }
}

template <class T>
void Settings::set(std::string key, const T& value) {
  auto bytes = std::make_shared<std::string>();
  Value encoded;
  if constexpr (kIsList<T>) {
    for (const auto& element : value) append_encoded(*bytes, element);
    encoded = {.type = type_of<typename T::value_type>(), .is_list = true, .count = value.size()};
  } else {
    append_encoded(*bytes, value);
    encoded = {.type = type_of<T>()};
  }
  encoded.bytes = *bytes;
  encoded.owner = std::move(bytes);
  set_encoded(std::move(key), std::move(encoded));
}

template bool Settings::get(std::string_view) const;
template int Settings::get(std::string_view) const;
template std::int64_t Settings::get(std::string_view) const;
template float Settings::get(std::string_view) const;
template double Settings::get(std::string_view) const;
template std::string_view Settings::get(std::string_view) const;
template std::vector<int> Settings::get(std::string_view) const;
template std::vector<std::int64_t> Settings::get(std::string_view) const;
template std::vector<float> Settings::get(std::string_view) const;
template std::vector<std::string_view> Settings::get(std::string_view) const;

template void Settings::set(std::string, const bool&);
template void Settings::set(std::string, const int&);
template void Settings::set(std::string, const std::uint32_t&);
template void Settings::set(std::string, const std::int64_t&);
template void Settings::set(std::string, const float&);
template void Settings::set(std::string, const double&);
template void Settings::set(std::string, const std::string&);
template void Settings::set(std::string, const std::vector<int>&);
template void Settings::set(std::string, const std::vector<std::int64_t>&);
template void Settings::set(std::string, const std::vector<float>&);
template void Settings::set(std::string, const std::vector<double>&);
template void Settings::set(std::string, const std::vector<std::string>&);

}  // namespace idem

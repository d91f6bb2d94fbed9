#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace idem {

// Empty unless all of `text` is one number that a T can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto read = std::from_chars(text.begin(), text.end(), value);
  return read.ec == std::errc() && read.ptr == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace idem

#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "base/error.h"

namespace idem {

// Returns `read(the JSON in text)`. Bad syntax, a missing key or a value of the wrong type becomes
// a kInvalid error about `what`.
template <class Read>
auto read_json(std::string_view text, std::string_view what, const Read& read) {
  try {
    return read(nlohmann::json::parse(text));
  } catch (const nlohmann::json::parse_error& error) {
    invalid("{} is not valid JSON (at byte {})", what, error.byte);
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    invalid("{} is malformed: {}", what, reason.substr(reason.find(' ') + 1));
  }
}

// Go writes an empty list as null, so null counts as absent.
template <class T>
T optional_field(const nlohmann::json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<T>() : T{};
}

}  // namespace idem

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "formats/settings.h"
#include "formats/source_file.h"

namespace idem {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxJsonBytes = std::size_t{32} << 20;

bool is_int64(const Json& json) {
  return json.is_number_unsigned() ? std::in_range<std::int64_t>(json.get<std::uint64_t>())
                                   : json.is_number_integer();
}

void set_list(Settings& settings, const std::string& key, const Json& list) {
  const auto all = [&](auto test) { return std::all_of(list.begin(), list.end(), test); };
  if (all(is_int64)) {
    settings.set(key, list.get<std::vector<std::int64_t>>());
  } else if (all([](const Json& item) { return item.is_number(); })) {
    settings.set(key, list.get<std::vector<double>>());
  } else if (all([](const Json& item) { return item.is_string(); })) {
    settings.set(key, list.get<std::vector<std::string>>());
  } else {
    settings.set_encoded(key,
                         {.type = Settings::Type::kNested, .is_list = true, .count = list.size()});
  }
}

// Each level lengthens the key, so the limit on keys bounds the recursion too.
void flatten(const Json& object, const std::string& prefix, std::string_view source,
             Settings& settings) {
  for (const auto& item : object.items()) {
    const std::string key = prefix + item.key();
    const Json& value = item.value();
    check_name(key, source);
    check_entries(settings.values().size(), "settings", source);
    if (value.is_object()) {
      settings.set_encoded(key, {.type = Settings::Type::kNested});
      flatten(value, key + ".", source, settings);
    } else if (value.is_array()) {
      set_list(settings, key, value);
    } else if (value.is_string()) {
      settings.set(key, value.get<std::string>());
    } else if (value.is_boolean()) {
      settings.set(key, value.get<bool>());
    } else if (is_int64(value)) {
      settings.set(key, value.get<std::int64_t>());
    } else if (value.is_number()) {
      settings.set(key, value.get<double>());
    }
  }
}

}  // namespace

Settings Settings::from_json(std::string_view text, std::string source) {
  if (text.size() > kMaxJsonBytes) {
    invalid("{} has {} bytes of JSON; expected at most {}", source, text.size(), kMaxJsonBytes);
  }
  Json json;
  try {
    json = Json::parse(text);
  } catch (const Json::parse_error& error) {
    const std::size_t first = text.find_first_not_of(" \t\r\n");
    if (first == std::string_view::npos || text[first] != '{') {
      invalid("{} is {}; expected JSON", source, describe_content(text));
    }
    if (error.byte > text.size()) invalid("{} is cut short: its JSON does not end", source);
    invalid("{} has {} at byte {}; expected valid JSON", source,
            quoted_text(text.substr(error.byte - 1, 16)), error.byte);
  } catch (const Json::out_of_range&) {
    invalid("{} holds a number too large for a double; expected finite numbers", source);
  }
  if (!json.is_object()) invalid("{} is a JSON {}; expected an object", source, json.type_name());
  Settings settings(std::move(source));
  flatten(json, "", settings.source_, settings);
  return settings;
}

}  // namespace idem

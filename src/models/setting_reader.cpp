#include "models/setting_reader.h"

#include "formats/source_file.h"

namespace idem {

SettingReader::SettingReader(const Checkpoint& checkpoint)
    : settings_(checkpoint.settings()),
      is_gguf_(checkpoint.format() == Checkpoint::Format::kGguf),
      prefix_(checkpoint.architecture() + ".") {}

std::string SettingReader::key(std::string_view gguf, std::string_view json) const {
  return is_gguf_ ? prefix_ + std::string(gguf) : std::string(json);
}

int SettingReader::count(const std::string& key, std::optional<int> fallback, int most) {
  const int value = get<int>(key, fallback);
  if (value < 1 || value > most) {
    invalid("the model's {} is {}; expected 1 to {}", key, value, most);
  }
  return value;
}

double SettingReader::positive(const std::string& key, std::optional<double> fallback) {
  const auto value = get<double>(key, fallback);
  if (!(value >= std::numeric_limits<float>::min() && value <= std::numeric_limits<float>::max())) {
    invalid("the model's {} is {}; expected a positive number", key, value);
  }
  return value;
}

void SettingReader::refuse_others(std::string_view prefix) const {
  for (const auto& [key, value] : settings_.values()) {
    if (value.type == Settings::Type::kNested && !value.is_list) continue;  // Its members follow.
    if (key.starts_with(prefix) && !known_.contains(key)) {
      invalid("the model has the setting {}, which is not supported", quoted_text(key));
    }
  }
}

}  // namespace idem

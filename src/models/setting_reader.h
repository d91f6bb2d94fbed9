#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "formats/checkpoint.h"

namespace idem {

// Reads a checkpoint's settings with checks, and remembers which keys were asked for, so that the
// rest can be refused and not silently ignored.
class SettingReader {
 public:
  explicit SettingReader(const Checkpoint& checkpoint);

  bool is_gguf() const { return is_gguf_; }
  bool has(std::string_view key) const { return settings_.has(key); }

  // This checkpoint's key for a setting. GGUF's is given without the architecture's prefix.
  std::string key(std::string_view gguf, std::string_view json = {}) const;

  // Without a fallback, the key must be present.
  template <class T>
  T get(const std::string& key, std::optional<T> fallback = {}) {
    accept(key);
    return fallback ? settings_.get<T>(key, *fallback) : settings_.get<T>(key);
  }

  // In [1, most].
  int count(const std::string& key, std::optional<int> fallback = {},
            int most = std::numeric_limits<int>::max());
  // Above zero and finite, even as a float.
  double positive(const std::string& key, std::optional<double> fallback = {});

  // The key must be absent or have this value.
  template <class T>
  void require(const std::string& key, T supported) {
    const T value = get<T>(key, supported);
    if (value != supported) {
      invalid("the model's {} is {}; only {} is supported", key, value, supported);
    }
  }

  // For a key that changes nothing.
  void accept(std::string key) { known_.insert(std::move(key)); }

  // Throws if a key that starts with `prefix` was never asked for.
  void refuse_others(std::string_view prefix) const;

 private:
  const Settings& settings_;
  bool is_gguf_;
  std::string prefix_;
  std::set<std::string, std::less<>> known_;
};

}  // namespace idem

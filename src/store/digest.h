#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <utility>

namespace idem {

// A SHA-256 that names a blob. It cannot hold anything else, so a path built from it is safe.
class Digest {
 public:
  // Takes "sha256:" or "sha256-", then 64 hex digits. Throws kInvalid otherwise.
  static Digest parse(std::string_view text);
  static Digest from_hex(std::string_view hex);
  static Digest of(std::string_view bytes);

  const std::string& hex() const { return hex_; }
  std::string text() const { return "sha256:" + hex_; }

  auto operator<=>(const Digest&) const = default;

 private:
  explicit Digest(std::string hex) : hex_(std::move(hex)) {}

  std::string hex_;
};

}  // namespace idem

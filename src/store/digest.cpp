#include "store/digest.h"

#include "base/error.h"
#include "base/sha256.h"
#include "store/text.h"

namespace idem {

Digest Digest::parse(std::string_view text) {
  if (!text.starts_with("sha256:") && !text.starts_with("sha256-")) {
    invalid("invalid digest {}: expected \"sha256:\" and 64 hex digits", shown(text));
  }
  return from_hex(text.substr(7));
}

Digest Digest::from_hex(std::string_view hex) {
  if (hex.size() != 64 || hex.find_first_not_of("0123456789abcdefABCDEF") != hex.npos) {
    invalid("invalid digest {}: expected 64 hex digits", shown(hex));
  }
  return Digest(lower_case(hex));
}

Digest Digest::of(std::string_view bytes) {
  return Digest(sha256_hex(bytes));
}

}  // namespace idem

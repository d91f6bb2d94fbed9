#pragma once

#include <cstdint>

#include "base/portable.h"

namespace idem {

// Hashes of logits and of trace points are wrapping sums of these terms, so they can be computed
// in any order and in any pieces.
IDEM_PORTABLE std::uint64_t hash_term(int position, int column, float value) {
  const std::uint64_t salt = (static_cast<std::uint64_t>(position) + 1) * 0x9e3779b97f4a7c15ULL;
  return mix64((static_cast<std::uint64_t>(column) << 32 | bits_of(value)) + salt);
}

}  // namespace idem

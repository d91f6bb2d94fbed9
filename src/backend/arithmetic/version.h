#pragma once

namespace idem {

// Raised by any change to any bit of an answer. See docs/arithmetic.md.
inline constexpr int kArithmeticVersion = 1;

}  // namespace idem

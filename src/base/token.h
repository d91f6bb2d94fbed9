#pragma once

#include <cstdint>

namespace idem {

// An index into a model's vocabulary.
using Token = std::int32_t;

}  // namespace idem

#pragma once

#include "backend/backend.h"

namespace idem {

// Runs each op on small shapes, and throws if a bit differs from the reference's. That takes about
// ten milliseconds. `thorough` adds the larger shapes that reach all of a GPU's kernels.
void self_check(Backend& backend, bool thorough = false);

}  // namespace idem

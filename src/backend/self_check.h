#pragma once

#include "backend/backend.h"

namespace idem {

// Runs each op on small shapes, in a few milliseconds, and throws if a bit differs from the
// reference's.
void self_check(Backend& backend);

}  // namespace idem

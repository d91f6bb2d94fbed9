#include "base/error.h"

namespace idem {

Error::Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

}  // namespace idem

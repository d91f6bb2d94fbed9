#pragma once

#include <string>
#include <string_view>

namespace idem {

// The release of Ollama whose API this is. Clients gate features on it.
inline constexpr std::string_view kOllamaVersion = "0.33.0";

std::string_view idem_version();

// The version, a plus, and the first 16 hex digits of this program's SHA-256. The file is hashed
// on the first call.
const std::string& build_id();

}  // namespace idem

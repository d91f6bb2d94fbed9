#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace idem {

// The one error channel. A message says what came and what was expected. It may be sent to a
// client, so it holds no path of the server's. Assertions are only for our own bugs.
class Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kInvalid,      // The request, file or setting is wrong.
    kNotFound,     // It names something that does not exist.
    kBusy,         // It may succeed later.
    kOutOfMemory,  // It does not fit.
    kFailed,       // The machine, a device or the network let us down.
  };

  Error(Kind kind, const std::string& message);

  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

template <class... Args>
[[noreturn]] void fail(Error::Kind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void invalid(fmt::format_string<Args...> format, Args&&... args) {
  fail(Error::Kind::kInvalid, format, std::forward<Args>(args)...);
}

}  // namespace idem

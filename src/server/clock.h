// Times and durations, in nanoseconds and in the forms that Go, and so Ollama, gives them.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace idem {

using Nanoseconds = std::int64_t;

inline constexpr Nanoseconds kSecond = 1'000'000'000;
inline constexpr Nanoseconds kForever = std::numeric_limits<Nanoseconds>::max();

Nanoseconds steady_now();
Nanoseconds unix_now();

// A time to keep a model for. One that is negative, or over a century, is kForever.
Nanoseconds keep_alive_from_seconds(double seconds);

// The seconds in a duration such as "1h30m", "-1.5s" or "0". Empty if it is not one.
std::optional<double> parse_duration(std::string_view text);

// Such as "1m2.5s" or "12.034ms". `duration` is not negative.
std::string format_duration(Nanoseconds duration);

// RFC 3339, in UTC.
std::string format_time(Nanoseconds since_epoch);

}  // namespace idem

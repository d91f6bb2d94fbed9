#include "server/clock.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <utility>

#include "server/number.h"

namespace idem {
namespace {

constexpr std::array<std::pair<std::string_view, double>, 7> kUnitSeconds{
    {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}}};

Nanoseconds read_clock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * kSecond + now.tv_nsec;
}

// The part of value / unit after the point, with the point and without trailing zeros.
std::string fraction(Nanoseconds value, Nanoseconds unit) {
  std::string digits = std::to_string(unit + value % unit);
  digits[0] = '.';
  return digits.substr(0, digits.find_last_not_of(".0") + 1);
}

}  // namespace

Nanoseconds steady_now() {
  return read_clock(CLOCK_MONOTONIC);
}

Nanoseconds unix_now() {
  return read_clock(CLOCK_REALTIME);
}

Nanoseconds keep_alive_from_seconds(double seconds) {
  constexpr double kCentury = 100 * 365.25 * 86400;
  return seconds < 0 || seconds > kCentury ? kForever : static_cast<Nanoseconds>(seconds * kSecond);
}

std::optional<double> parse_duration(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789.";
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text == "0") return 0;
  double seconds = 0;
  do {
    const std::string_view number = text.substr(0, text.find_first_not_of(kDigits));
    text.remove_prefix(number.size());
    const std::string_view unit = text.substr(0, text.find_first_of(kDigits));
    text.remove_prefix(unit.size());

    const std::optional<double> count = parse_number<double>(number);
    const auto* known =
        std::ranges::find_if(kUnitSeconds, [&](const auto& each) { return each.first == unit; });
    if (!count || known == kUnitSeconds.end()) return {};
    seconds += *count * known->second;
  } while (!text.empty());
  return negative ? -seconds : seconds;
}

std::string format_duration(Nanoseconds duration) {
  const auto in = [](Nanoseconds value, Nanoseconds unit, std::string_view name) {
    return fmt::format("{}{}{}", value / unit, fraction(value, unit), name);
  };
  if (duration == 0) return "0s";
  if (duration < 1000) return in(duration, 1, "ns");
  if (duration < 1'000'000) return in(duration, 1000, "µs");
  if (duration < kSecond) return in(duration, 1'000'000, "ms");
  const Nanoseconds minutes = duration / (60 * kSecond);
  return (minutes >= 60 ? in(minutes / 60, 1, "h") : "") +
         (minutes >= 1 ? in(minutes % 60, 1, "m") : "") +
         in(duration % (60 * kSecond), kSecond, "s");
}

std::string format_time(Nanoseconds since_epoch) {
  const std::time_t seconds = since_epoch / kSecond;
  std::tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts);
  return fmt::format("{}{}Z", text.data(), fraction(since_epoch, kSecond));
}

}  // namespace idem

#include "cli/progress_display.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

namespace idem {
namespace {

int terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string amounts(const Progress& progress) {
  return fmt::format("{}/{}", format_bytes(progress.completed), format_bytes(progress.total));
}

}  // namespace

ProgressDisplay::ProgressDisplay() : on_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressDisplay::~ProgressDisplay() {
  end_line();
}

void ProgressDisplay::show(const Progress& progress) {
  const Nanoseconds now = steady_now();
  const bool is_new = progress.status != first_.status;
  if (is_new) {
    end_line();
    first_ = progress;
    first_at_ = now;
  }
  if (progress.total == 0) {
    if (is_new) fmt::print(stderr, "{}\n", progress.status);
    return;
  }

  const auto percent =
      static_cast<int>(100 * std::min(progress.completed, progress.total) / progress.total);
  const bool just_ended = percent == 100 && shown_percent_ < 100;
  const bool is_due = on_terminal_ ? now - shown_at_ >= kSecond / 10
                                   : now - shown_at_ >= kSecond && percent >= shown_percent_ + 10;
  if (!is_new && !just_ended && !is_due) return;
  shown_at_ = now;
  shown_percent_ = percent;
  if (on_terminal_) return draw_bar(progress, percent);
  fmt::print(stderr, "{}: {}% ({})\n", progress.status, percent, amounts(progress));
}

void ProgressDisplay::end_line() {
  if (line_is_open_) std::fputc('\n', stderr);
  line_is_open_ = false;
}

void ProgressDisplay::draw_bar(const Progress& progress, int percent) {
  std::string pace;
  if (shown_at_ > first_at_ && progress.completed > first_.completed && percent < 100) {
    const double per_second = static_cast<double>(progress.completed - first_.completed) * kSecond /
                              static_cast<double>(shown_at_ - first_at_);
    const double seconds_left =
        static_cast<double>(progress.total - progress.completed) / per_second;
    const auto left = static_cast<Nanoseconds>(std::min(seconds_left, 99 * 3600.0)) * kSecond;
    pace = fmt::format("{}/s {}", format_bytes(static_cast<std::uint64_t>(per_second)),
                       format_duration(left));
  }
  const std::string before = fmt::format("{}: {:3}% ", progress.status, percent);
  const std::string after = fmt::format(" {:>13} {:<17}", amounts(progress), pace);
  const int columns = terminal_width() - 1;
  const int cells = std::max(columns - static_cast<int>(before.size() + after.size()) - 2, 0);
  const std::string bar = fmt::format("[{:{}}]", std::string(cells * percent / 100, '='), cells);
  fmt::print(stderr, "\r{}\x1b[K", (before + bar + after).substr(0, columns));
  line_is_open_ = true;
}

std::string format_bytes(std::uint64_t bytes) {
  auto value = static_cast<double>(bytes);
  const char* unit = "B";
  for (const char* larger : {"KB", "MB", "GB", "TB"}) {
    if (value < 1000) break;
    value /= 1000;
    unit = larger;
  }
  const auto whole = static_cast<std::uint64_t>(value);
  return value >= 10 || value == static_cast<double>(whole) ? fmt::format("{} {}", whole, unit)
                                                            : fmt::format("{:.1f} {}", value, unit);
}

}  // namespace idem

// Shows progress on stderr: as a bar on a terminal, and otherwise as a few plain lines.
#pragma once

#include <cstdint>
#include <string>

#include "server/clock.h"
#include "store/progress.h"

namespace idem {

class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  void show(const Progress& progress);

 private:
  void end_line();
  void draw_bar(const Progress& progress, int percent);

  bool on_terminal_;
  bool line_is_open_ = false;
  Progress first_;  // Of the present status.
  Nanoseconds first_at_ = 0;
  Nanoseconds shown_at_ = 0;
  int shown_percent_ = 0;
};

// In decimal units, as Ollama shows sizes: "4.7 GB", "13 GB".
std::string format_bytes(std::uint64_t bytes);

}  // namespace idem

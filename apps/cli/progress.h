// Progress and cancellation of long commands. One that SIGINT or SIGTERM interrupts exits with 128 + signal.
#pragma once

#include <chrono>
#include <string>

#include "tpgr/progress.h"

namespace tpgr::cli {

/// Makes either signal end the process at once, unless the parent process has set it to be ignored.
void exit_on_interrupt();

bool is_interrupted();
/// Returns 128 + the recorded signal.
int get_interrupt_status();

/// Prints progress to stderr: one redrawn line on a terminal, and separate lines otherwise.
/// After construction, the first SIGINT or SIGTERM only sets `is_interrupted`, and a second ends the process.
class ProgressDisplay {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() { finish_line(); }

  Callbacks make_callbacks();
  double elapsed_seconds() const;

 private:
  void print_progress(const Progress& progress);
  void finish_line();

  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  bool is_terminal_;
  std::string stage_;
  std::string pending_;  // The latest line, until its newline is printed.
  double last_line_at_ = 0;
};

}  // namespace tpgr::cli

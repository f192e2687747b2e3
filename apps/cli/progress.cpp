#include "progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "tpgr/reports.h"

namespace tpgr::cli {
namespace {

constexpr int kSignalStatusBase = 128;
constexpr double kSecondsBetweenLines = 2;

std::atomic<int> recorded_signal = 0;

void exit_with_signal_status(int signal) {
  _exit(kSignalStatusBase + signal);
}

void record_signal(int signal) {
  std::signal(signal, exit_with_signal_status);
  recorded_signal = signal;
}

}  // namespace

void exit_on_interrupt() {
  for (const int signal : {SIGINT, SIGTERM}) {
    if (std::signal(signal, exit_with_signal_status) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

bool is_interrupted() {
  return recorded_signal != 0;
}

int get_interrupt_status() {
  return kSignalStatusBase + recorded_signal;
}

ProgressDisplay::ProgressDisplay() : is_terminal_(isatty(STDERR_FILENO) != 0) {
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, record_signal);
  // Ctrl-C also ends the reader of a pipe, and SIGPIPE must not prevent the checkpoint.
  std::signal(SIGPIPE, SIG_IGN);
}

Callbacks ProgressDisplay::make_callbacks() {
  return {[this](const Progress& progress) { print_progress(progress); }, is_interrupted};
}

double ProgressDisplay::elapsed_seconds() const {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
}

void ProgressDisplay::print_progress(const Progress& progress) {
  const bool new_stage = progress.stage != stage_;
  if (new_stage) finish_line();
  stage_ = progress.stage;
  pending_ = fmt::format("{:5.1f}s {}", elapsed_seconds(), as_text(progress));
  if (is_terminal_) {
    // Disables line wrapping, so that a narrow terminal truncates the line instead of scrolling.
    std::fprintf(stderr, "\r\x1b[?7l%s\x1b[K\x1b[?7h", pending_.c_str());
  } else if (new_stage || elapsed_seconds() >= last_line_at_ + kSecondsBetweenLines) {
    finish_line();
  }
}

void ProgressDisplay::finish_line() {
  if (pending_.empty()) return;
  std::fprintf(stderr, "%s\n", is_terminal_ ? "" : pending_.c_str());
  pending_.clear();
  last_line_at_ = elapsed_seconds();
}

}  // namespace tpgr::cli

// The terminal, and standard error.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "answer/warning_words.h"
#include "render/document.h"

namespace mlog {

Screen screen_of(int descriptor);

// Prints "memlog: message" to standard error.
void tell_user(std::string_view message);
// Those that are more than notes.
void print_serious_warnings(const FileWarnings& warnings);
void print_serious_warnings(const Warnings& warnings);
void print_notes(const FileWarnings& warnings);
// Throws Error if binary output to this path would fill a terminal.
void refuse_terminal(const std::string& path);

// Shows on standard error, if that is a terminal, once a read has gone on for a while.
class ProgressBar {
 public:
  explicit ProgressBar(bool wanted);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  void update(Bytes done, std::optional<Bytes> total);

 private:
  bool enabled_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace mlog

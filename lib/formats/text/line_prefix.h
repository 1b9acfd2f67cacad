// What loggers and launchers put in front of a message: a severity, a time, a thread's id, a process's label.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mlog {

struct LoggerPrefix {
  size_t start;
  char severity;  // I, W, E or F.
};

bool begins_with_logger_prefix(std::string_view line);
// The last prefix of TensorFlow's or absl's logger in a line. A progress bar may precede it.
std::optional<LoggerPrefix> find_logger_prefix(std::string_view line);

// The time in the logger's prefix, in microseconds; 0 when there is none.
int64_t logged_time(std::string_view prefix);

// The same for line after line, of which thousands fall in one second. Without it, a scan with times takes 1.7 times as
// long.
class LoggedClock {
 public:
  int64_t time_in(std::string_view prefix);

 private:
  std::string second_text_;  // The last prefix, up to its microseconds.
  int64_t second_ = 0;
};

// A line as the logger writes nearly all: a prefix that ends in "file.cc", then ":34] " and the message.
struct LoggedLine {
  std::string_view prefix;
  std::string_view message;
};

// It does not check the prefix, but only looks for its end.
std::optional<LoggedLine> split_logged_line(std::string_view line);

// The thread id that TF_CPP_LOG_THREAD_ID adds to a prefix. absl always writes one.
// `before_message` ends in the logger's "file.cc:34] ", or anywhere in that file's path. 0 if there is none.
uint32_t logged_thread(std::string_view before_message);

// The same for line after line. Ids are right-aligned, so it looks first where the last one ended, and whether it is
// the same. Without that, a line of a traced log takes a tenth longer.
class LoggedThreads {
 public:
  uint32_t id_in(std::string_view before_message);

 private:
  size_t end_ = 0;
  uint64_t last_text_ = 0;  // The eight bytes up to and including the space after the id.
  uint32_t last_id_ = 0;
};

// The mark by which mpirun, srun, torchrun, Ray or Compose tells processes apart; empty when there is none.
std::string_view process_label(std::string_view line);

// The line as the program printed it: without a process label or a timestamp from CI or Kubernetes.
std::string_view without_transport_prefix(std::string_view line);

}  // namespace mlog

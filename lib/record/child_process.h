#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "model/notice.h"
#include "record/job_signals.h"
#include "tf/logging.h"

namespace mlog {

class CannotStart : public Error {
 public:
  CannotStart(const std::string& program, int code);
  // As a shell gives it.
  int exit_status() const;

 private:
  int code_;
};

Environment current_environment();
// Of entries that each end in a zero byte.
Environment parse_environment(std::string_view entries);

// What the command gets in place of ours. -1 leaves a stream alone.
struct ChildStreams {
  int out = -1;
  int err = -1;
};

// A command, run without a shell.
class ChildProcess {
 public:
  ChildProcess(const std::vector<std::string>& command, const Environment& environment, ChildStreams streams,
               const JobSignals& signals);

  // How it ended, once it has.
  const std::optional<CaptureEnd>& end();
  // Nothing happens if it has ended.
  void send(int signal) const;
  pid_t pid() const { return pid_; }

 private:
  pid_t pid_;
  std::optional<CaptureEnd> end_;
};

}  // namespace mlog

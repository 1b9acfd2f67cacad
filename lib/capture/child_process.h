#pragma once

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "io/file_descriptor.h"
#include "model/capture.h"
#include "tf/logging.h"

namespace mlog {

enum class Channel : uint8_t { kStderr, kStdout };

// What becomes of the child's standard output. Its standard error is always read.
enum class StdoutMode : uint8_t {
  kInherited,
  kMerged,  // Into the pipe of standard error, which keeps the order and forgets the stream.
  kApart,   // Read as a channel of its own, in order with standard error.
};

class CannotStart : public Error {
 public:
  CannotStart(const std::string& program, int code);
  // As a shell gives it.
  int exit_status() const;

 private:
  int code_;
};

Environment current_environment();

// Runs a command without a shell, and passes it the signals that we get.
class ChildProcess {
 public:
  using OutputHandler = std::function<void(Channel, std::string_view)>;

  ChildProcess(const std::vector<std::string>& command, const Environment& environment, StdoutMode mode);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Waits up to `timeout` for output and hands it over. Returns how the child ended, once all is read.
  std::optional<CaptureEnd> pump(std::chrono::milliseconds timeout, const OutputHandler& on_output);
  // The child then finds its own pipe closed, as it would have without us.
  void stop_reading(Channel channel) { pipe_of(channel).close(); }

 private:
  FileDescriptor open_pipe(Channel channel);
  FileDescriptor& pipe_of(Channel channel);
  void watch(int descriptor, uint32_t events);
  bool read_pipe(Channel channel, const OutputHandler& on_output);
  void take_signals();

  bool lockstep_;
  sigset_t old_mask_{};
  FileDescriptor poller_;
  FileDescriptor signals_;
  FileDescriptor stderr_pipe_;
  FileDescriptor stdout_pipe_;
  std::vector<char> buffer_;
  pid_t pid_ = 0;
  std::optional<CaptureEnd> end_;
  std::chrono::steady_clock::time_point give_up_at_;
};

}  // namespace mlog

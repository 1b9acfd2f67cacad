#pragma once

#include <sys/stat.h>

#include <chrono>
#include <functional>
#include <string_view>
#include <vector>

#include "io/file_descriptor.h"

namespace mlog {

enum class Channel : uint8_t { kStderr, kStdout };

// What becomes of the job's standard output. Its standard error is always read.
enum class StdoutMode : uint8_t {
  kInherited,
  kMerged,  // Into the same place as standard error, which keeps the order and forgets the stream.
  kApart,   // Read as a channel of its own, in order with standard error.
};

// What the job writes into: pipes, or a terminal of its own if our standard error is one.
class JobOutput {
 public:
  using Handler = std::function<void(Channel, std::string_view)>;

  explicit JobOutput(StdoutMode mode);

  // The ends for the job, until close_jobs_ends(). Standard output's is -1 if it is inherited.
  int jobs_stderr() const { return jobs_stderr_.get(); }
  int jobs_stdout() const;
  void close_jobs_ends();
  const struct stat& stderr_file() const { return stderr_file_; }

  // Also ends a wait when this becomes readable.
  void wake_for(int descriptor);
  // Waits up to `timeout` for output, and hands it over.
  void pump(std::chrono::milliseconds timeout, const Handler& on_output);
  // Whether some process may still write.
  bool is_open() const { return stderr_.is_open() || stdout_.is_open(); }
  // The job then finds its own pipe closed, as it would have without us.
  void stop_reading(Channel channel) { end_of(channel).close(); }
  void follow_window_size() const;

 private:
  FileDescriptor open_pipe(Channel channel);
  FileDescriptor open_terminal();
  FileDescriptor& end_of(Channel channel);
  void watch(int descriptor, uint32_t events);
  bool read(Channel channel, const Handler& on_output);

  StdoutMode mode_;
  bool lockstep_;
  bool is_terminal_ = false;
  FileDescriptor poller_;
  FileDescriptor stderr_;
  FileDescriptor stdout_;
  FileDescriptor jobs_stderr_;
  FileDescriptor jobs_stdout_;
  struct stat stderr_file_ {};
  std::vector<char> buffer_;
};

}  // namespace mlog

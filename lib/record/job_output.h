#pragma once

#include <sys/stat.h>

#include <functional>
#include <string_view>
#include <vector>

#include "io/file_descriptor.h"

namespace mlog {

enum class Stream : uint8_t { kStderr, kStdout };

// What becomes of the job's standard output. Its standard error is always read.
enum class StdoutMode : uint8_t {
  kInherited,
  kMerged,  // Into the same place as standard error, which keeps the order and forgets the stream.
  kApart,   // Read as a stream of its own, in order with standard error.
};

// What the job writes into: pipes, or a terminal of its own if our standard error is one.
class JobOutput {
 public:
  using Handler = std::function<void(Stream, std::string_view)>;

  explicit JobOutput(StdoutMode mode);

  // The ends for the job, until close_jobs_ends(). Standard output's is -1 if it is inherited.
  int jobs_stderr() const { return jobs_stderr_.get(); }
  int jobs_stdout() const;
  void close_jobs_ends();
  // Standard error, and then standard output if it is read apart.
  const std::vector<struct stat>& files() const { return files_; }

  // It becomes readable when there is output.
  int descriptor() const { return poller_.get(); }
  // Those that passing the output on needs, the user's ends among them.
  std::vector<int> descriptors_in_use() const;
  // Hands over what has come.
  void pump(const Handler& on_output);
  // Whether some process may still write.
  bool is_open() const { return stderr_.is_open() || stdout_.is_open(); }
  // The job then finds its own pipe closed, as it would have without us.
  void stop_reading(Stream stream);
  void follow_window_size() const;

 private:
  FileDescriptor open_pipe(Stream stream);
  FileDescriptor open_terminal();
  FileDescriptor& end_of(Stream stream);
  void watch(int descriptor, uint32_t events);
  bool read(Stream stream, const Handler& on_output);

  StdoutMode mode_;
  bool lockstep_;
  bool is_terminal_ = false;
  FileDescriptor poller_;
  FileDescriptor stderr_;
  FileDescriptor stdout_;
  FileDescriptor jobs_stderr_;
  FileDescriptor jobs_stdout_;
  std::vector<struct stat> files_;
  std::vector<char> buffer_;
};

}  // namespace mlog

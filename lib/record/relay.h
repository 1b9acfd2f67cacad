// For a job whose standard error we have to read: its streams on their way through us to the user. The job writes into
// pipes, or into a terminal of its own if our standard error is one.
#pragma once

#include <sys/stat.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/file_descriptor.h"
#include "record/job.h"
#include "record/line_filter.h"
#include "record/recording.h"

namespace mlog {

// Cuts one of the job's streams into lines, and passes on to the user what the filter lets through.
class LineRelay {
 public:
  using LinesHandler = std::function<void(std::string_view)>;

  LineRelay(int descriptor, LineFilter filter, LinesHandler on_lines)
      : descriptor_(descriptor), filter_(std::move(filter)), on_lines_(std::move(on_lines)) {}

  // Whole lines go to the handler, noise and all, before the filter sees them.
  void add(std::string_view bytes);
  // Shows an unfinished line, such as a progress bar, as far as it had come at the call before.
  void show_unfinished_line();
  void finish(bool job_failed);

  bool reader_is_gone() const { return reader_is_gone_; }

 private:
  void relay(std::string_view lines);
  void write();

  int descriptor_;
  LineFilter filter_;
  LinesHandler on_lines_;
  std::string pending_;  // The unfinished line.
  size_t settled_ = 0;   // How much of it has waited long enough not to be the first bytes of a record.
  size_t shown_ = 0;     // How much of it the user has seen.
  std::string outgoing_;
  bool reader_is_gone_ = false;
};

class Relay {
 public:
  Relay(const RecordingOptions& options, const Environment& users, const LineRelay::LinesHandler& on_lines);

  // They are open until close_jobs_ends().
  JobStreams jobs_ends() const { return {(merges_stdout_ ? err_ : out_).jobs.get(), err_.jobs.get()}; }
  void close_jobs_ends();
  // Standard error, and then standard output if it is read apart.
  const std::vector<struct stat>& files() const { return files_; }

  // It becomes readable when there is output.
  int descriptor() const { return poller_.get(); }
  // Those that passing the output on needs, the user's ends among them.
  std::vector<int> descriptors_in_use() const;
  // Whether some process may still write.
  bool is_open() const { return err_.ours.is_open() || out_.ours.is_open(); }

  // Passes on what has come, without waiting. Returns whether anything has.
  bool pump();
  // Returns true once, when the user's end of standard output has been closed. The job then finds its own pipe closed,
  // as it would have without us.
  bool follow_closed_stdout();
  void follow_window_size() const;
  void finish(bool job_failed);

 private:
  struct Stream {
    LineRelay lines;
    FileDescriptor ours{};
    FileDescriptor jobs{};
  };

  void open_pipe(Stream& stream);
  void open_terminal();
  void watch(const Stream& stream, uint32_t events);
  bool read(Stream& stream);
  void stop_reading(Stream& stream);

  bool merges_stdout_;  // Into standard error, which keeps their order and forgets the stream.
  bool lockstep_ = false;
  bool is_terminal_ = false;
  bool has_closed_stdout_ = false;
  FileDescriptor poller_;
  Stream err_;
  Stream out_;
  std::vector<struct stat> files_;
  std::vector<char> buffer_;
  std::chrono::steady_clock::time_point redraw_at_;
};

}  // namespace mlog

#include "record/relayed_streams.h"

#include <sys/stat.h>

#include <utility>

#include "io/output.h"

namespace mlog {
namespace {

bool streams_share_a_destination() {
  struct stat out {};
  struct stat err {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

// Left alone, standard output stays a terminal for the child, and costs nothing.
StdoutMode choose_stdout_mode(const RecordingOptions& options) {
  if (is_standard_output(options.path)) return StdoutMode::kMerged;
  if (!options.step_marker) return StdoutMode::kInherited;
  if (streams_share_a_destination()) return StdoutMode::kMerged;
  return StdoutMode::kApart;
}

}  // namespace

RelayedStreams::RelayedStreams(const RecordingOptions& options, const Environment& users,
                               const OutputRelay::LinesHandler& on_lines)
    : output_(choose_stdout_mode(options)),
      err_(STDERR_FILENO, {{quiet_level(users), logs_thread_ids(users)}, options.logging.trace}, on_lines),
      out_(STDOUT_FILENO, {{}, false}, on_lines) {}

bool RelayedStreams::pump() {
  // Often enough for a progress bar to look alive.
  constexpr std::chrono::milliseconds kRedrawEvery{25};
  bool has_read = false;
  output_.pump([&](Stream stream, std::string_view bytes) {
    has_read = true;
    (stream == Stream::kStdout ? out_ : err_).add(bytes);
  });
  if (const auto now = std::chrono::steady_clock::now(); now >= redraw_at_) {
    out_.show_unfinished_line();
    err_.show_unfinished_line();
    redraw_at_ = now + kRedrawEvery;
  }
  return has_read;
}

bool RelayedStreams::follow_closed_stdout() {
  if (!out_.reader_is_gone() || std::exchange(has_closed_stdout_, true)) return false;
  output_.stop_reading(Stream::kStdout);
  return true;
}

void RelayedStreams::finish(bool job_failed) {
  out_.finish(job_failed);
  err_.finish(job_failed);
}

}  // namespace mlog

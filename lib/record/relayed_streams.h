// For a job whose standard error we have to read: its streams on their way through us to the user.
#pragma once

#include <chrono>

#include "record/job_output.h"
#include "record/output_relay.h"
#include "record/recording.h"

namespace mlog {

class RelayedStreams {
 public:
  RelayedStreams(const RecordingOptions& options, const Environment& users, const OutputRelay::LinesHandler& on_lines);

  JobOutput& output() { return output_; }
  // Passes on what has come, without waiting. Returns whether anything has.
  bool pump();
  // Returns true once, when the user's end of standard output has been closed, and so ours has been too.
  bool follow_closed_stdout();
  void finish(bool job_failed);

 private:
  JobOutput output_;
  OutputRelay err_;
  OutputRelay out_;
  std::chrono::steady_clock::time_point redraw_at_;
  bool has_closed_stdout_ = false;
};

}  // namespace mlog

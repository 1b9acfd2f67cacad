// The error that one process is in the middle of printing. Its traceback comes before it, and its op and its buffers
// after, each in a form of its own.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "formats/failure/job_notes.h"
#include "formats/failure/pasted_lines.h"
#include "model/failure.h"

namespace mlog {

// The parts of one error are no more lines apart than this. IPython's excerpts of code make the widest gaps.
constexpr int64_t kLinesWithinError = 25;

class ErrorDraft {
 public:
  using Deliver = std::function<void(RaisedError)>;
  ErrorDraft(MemorySettings& settings, Deliver deliver) : job_(settings), deliver_(std::move(deliver)) {}

  JobNotes& job() { return job_; }

  // Delivers the error before.
  RaisedError& begin(ErrorKind kind, const PastedLines& line);
  // The error that this line adds to; null if there is none within so many lines.
  RaisedError* amend(const PastedLines& line, int64_t most_lines = kLinesWithinError);
  // If it has changed. What is added later goes out as a repetition of it.
  void deliver();
  // The error that this line may show to have been none; null if there is none near, or it has been delivered.
  const RaisedError* pending(const PastedLines& line) const;
  void withdraw() { error_.reset(); }

  // What the next error is to know.
  void begin_traceback(const PastedLines& line);
  // `source` is empty for a library's frame.
  void note_frame(const std::string& source, const PastedLines& line);
  void note_activity(JobActivity activity) { traced_activity_ = std::max(traced_activity_, activity); }
  void note_epoch();
  // One that no form knows.
  void note_other_line(const PastedLines& line);
  void note_framework(Framework framework);

 private:
  JobNotes job_;
  Deliver deliver_;
  std::optional<RaisedError> error_;
  bool has_changed_ = false;
  int64_t last_line_ = 0;
  std::string source_;
  int64_t frame_line_ = 0;
  JobActivity traced_activity_ = JobActivity::kUnknown;
  bool follows_output_ = false;
  int64_t epochs_since_error_ = 0;
  Framework framework_ = Framework::kUnknown;
};

}  // namespace mlog

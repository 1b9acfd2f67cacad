// The error that one process is in the middle of printing. Its traceback comes before it, and its op and its buffers
// after, each in a form of its own.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "formats/failure/pasted_lines.h"
#include "model/failure.h"

namespace mlog {

// The parts of one error are no more lines apart than this. IPython's excerpts of code make the widest gaps.
constexpr int64_t kLinesWithinError = 25;
// XLA lists 20 buffers and TensorFlow 100.
constexpr size_t kMostListedBuffers = 256;

class ErrorDraft {
 public:
  using Deliver = std::function<void(RaisedError)>;
  explicit ErrorDraft(Deliver deliver) : deliver_(std::move(deliver)) {}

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
  void begin_traceback() { source_.clear(); }
  // `source` is empty for a library's frame.
  void note_frame(const std::string& source, const PastedLines& line);
  void note_epoch(int64_t number);
  void note_framework(Framework framework);
  Framework framework() const { return framework_; }

 private:
  Deliver deliver_;
  std::optional<RaisedError> error_;
  bool has_changed_ = false;
  int64_t last_line_ = 0;
  std::string source_;
  int64_t frame_line_ = 0;
  int64_t epochs_begun_ = 0;
  int64_t epochs_since_error_ = 0;
  Framework framework_ = Framework::kUnknown;
};

}  // namespace mlog

#include "formats/failure/error_draft.h"

#include "base/text.h"
#include "tf/tracebacks.h"

namespace mlog {

RaisedError& ErrorDraft::begin(ErrorKind kind, const PastedLines& line) {
  deliver();
  note_framework(framework_in_line(line.whole()));
  job_.note_rocm_in(line.whole());
  job_.note_error();
  RaisedError& error = error_.emplace(RaisedError{.kind = kind,
                                                  .framework = framework_,
                                                  .process = line.process(),
                                                  .clues = job_.clues_at(line.number()),
                                                  .follows_output = std::exchange(follows_output_, false),
                                                  .line = line.number()});
  // What C++ logs has no traceback, and neither has a kill. One before them is another error's.
  constexpr int64_t kLinesFromFrameToException = 2;
  const bool is_pythons = !contains(line.whole(), ".cc:") || line.number() - frame_line_ <= kLinesFromFrameToException;
  if (is_pythons && !error.is_kill() && line.number() - frame_line_ <= kLinesWithinError) {
    error.source = source_;
    error.clues.activity = std::max(error.clues.activity, traced_activity_);
  }
  has_changed_ = true;
  last_line_ = line.number();
  epochs_since_error_ = 0;
  return error;
}

RaisedError* ErrorDraft::amend(const PastedLines& line, int64_t most_lines) {
  if (!error_ || line.number() - last_line_ > most_lines) return nullptr;
  has_changed_ = true;
  last_line_ = line.number();
  follows_output_ = false;
  return &*error_;
}

void ErrorDraft::deliver() {
  if (error_ && std::exchange(has_changed_, false)) deliver_(*error_);
}

const RaisedError* ErrorDraft::pending(const PastedLines& line) const {
  const bool is_near = line.number() - std::max(last_line_, frame_line_) <= kLinesWithinError;
  return error_ && has_changed_ && is_near ? &*error_ : nullptr;
}

void ErrorDraft::begin_traceback(const PastedLines& line) {
  source_.clear();
  traced_activity_ = JobActivity::kUnknown;
  frame_line_ = line.number();
}

void ErrorDraft::note_frame(const std::string& source, const PastedLines& line) {
  if (line.number() - frame_line_ > kLinesWithinError) begin_traceback(line);
  if (!source.empty()) source_ = source;
  frame_line_ = line.number();
}

void ErrorDraft::note_epoch() {
  // The first may be only stdout's buffer, flushed as the job dies.
  constexpr int64_t kEpochsOfAJobThatGoesOn = 2;
  follows_output_ = true;
  // After a traceback or a kill, they are another job's.
  const bool may_go_on = error_ && error_->is_doubtful() && !error_->is_kill() && error_->source.empty();
  if (++epochs_since_error_ == kEpochsOfAJobThatGoesOn && may_go_on) withdraw();
}

void ErrorDraft::note_other_line(const PastedLines& line) {
  static const Pattern not_the_jobs(
      R"(^\W*$|\.(cc|h):\d+\]|Hint:|For simplicity|successful operations|derived errors|If the cause is)"
      R"(|Current allocation|Buffer \d+:|BufferAssignment|Peak buffers|allocation:|Reserved:|LargestFreeBlock:)");
  const bool is_in_traceback = frame_line_ > last_line_ && line.number() - frame_line_ <= kLinesWithinError;
  if (error_ && !follows_output_ && !is_in_traceback) follows_output_ = !not_the_jobs.found_in(line.words());
}

// A JAX job may well read its data with TensorFlow, so only the lines about a failure count, and the latest most.
void ErrorDraft::note_framework(Framework framework) {
  if (framework != Framework::kUnknown) framework_ = framework;
}

}  // namespace mlog

#include "formats/failure/error_draft.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "tf/failure_log.h"

namespace mlog {

RaisedError& ErrorDraft::begin(ErrorKind kind, const PastedLines& line) {
  deliver();
  note_framework(framework_in_line(line.whole()));
  RaisedError& error = error_.emplace(RaisedError{.kind = kind,
                                                  .framework = framework_,
                                                  .process = line.process(),
                                                  .epochs_done = std::max<int64_t>(0, epochs_begun_ - 1),
                                                  .line = line.number()});
  // What C++ logs has no traceback, and neither has a kill. One before them is another error's.
  constexpr int64_t kLinesFromFrameToException = 2;
  const bool is_pythons = !contains(line.whole(), ".cc:") || line.number() - frame_line_ <= kLinesFromFrameToException;
  if (is_pythons && !error.is_kill() && line.number() - frame_line_ <= kLinesWithinError) error.source = source_;
  has_changed_ = true;
  last_line_ = line.number();
  epochs_since_error_ = 0;
  return error;
}

RaisedError* ErrorDraft::amend(const PastedLines& line, int64_t most_lines) {
  if (!error_ || line.number() - last_line_ > most_lines) return nullptr;
  has_changed_ = true;
  last_line_ = line.number();
  return &*error_;
}

void ErrorDraft::deliver() {
  if (error_ && std::exchange(has_changed_, false)) deliver_(*error_);
}

const RaisedError* ErrorDraft::pending(const PastedLines& line) const {
  const bool is_near = line.number() - std::max(last_line_, frame_line_) <= kLinesWithinError;
  return error_ && has_changed_ && is_near ? &*error_ : nullptr;
}

void ErrorDraft::note_frame(const std::string& source, const PastedLines& line) {
  if (line.number() - frame_line_ > kLinesWithinError) source_.clear();
  if (!source.empty()) source_ = source;
  frame_line_ = line.number();
}

void ErrorDraft::note_epoch(int64_t number) {
  // The first may be only stdout's buffer, flushed as the job dies.
  constexpr int64_t kEpochsOfAJobThatGoesOn = 2;
  // A job may call `fit` again, and a paste may begin late.
  epochs_begun_ = std::max(epochs_begun_ + 1, number);
  // After a traceback or a kill, they are another job's.
  const bool may_go_on = error_ && error_->is_doubtful() && !error_->is_kill() && error_->source.empty();
  if (++epochs_since_error_ == kEpochsOfAJobThatGoesOn && may_go_on) withdraw();
}

// A JAX job may well read its data with TensorFlow, so only the lines about a failure count, and the latest most.
void ErrorDraft::note_framework(Framework framework) {
  if (framework != Framework::kUnknown) framework_ = framework;
}

}  // namespace mlog

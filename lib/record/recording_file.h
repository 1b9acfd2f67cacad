// The file that a recording goes into. Whatever goes wrong with it must not reach the job, and a file that was there
// before stays as it is until there is something to put in its place.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/notice.h"
#include "record/bounded_file.h"
#include "record/recording.h"
#include "record/step_limit.h"
#include "tf/failure_log.h"

namespace mlog {

// The command as a recording stores it, since recordings get passed around. "***" stands for the value of whatever is
// named like a token, key or password, and for the credentials in a URL. A word may be a whole script for a shell.
std::vector<std::string> without_secrets(std::vector<std::string> command);

// Counts and writes.
class RecordingFile final : public RecordSink {
 public:
  // Throws Error if the file cannot be opened, or is one that the command names.
  RecordingFile(const RecordingOptions& options, Recording& recording, RecordingListener& listener);

  void on_records(std::span<const Record> records) override;
  void on_notice(Notice notice) override;
  void flush();
  void commit();

  // Null without --stop-after.
  StepLimit* limit() const { return limit_.get(); }

 private:
  template <typename Write>
  void attempt(Write write);
  void write_waiting();
  bool must_keep_old_file() const { return had_old_file_ && !recording_.saw_memory() && failures_.is_empty(); }

  std::unique_ptr<StepLimit> limit_;
  Recording& recording_;
  RecordingListener& listener_;
  bool had_old_file_;
  BoundedFile file_;
  std::unique_ptr<RecordSink> writer_;
  FailureLog failures_;
};

Defect went_on_too_long();
// For a recording that has been committed, and turns out to lack the end of its job.
void mark_as_cut_off(const std::string& path);

}  // namespace mlog

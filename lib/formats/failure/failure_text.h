// The failures, errors and warnings in a job's output. They are rare and come in many forms, so one quick test keeps
// all other lines from their parsers.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/failure/pasted_lines.h"
#include "formats/failure/text_form.h"
#include "model/notice.h"

namespace mlog {

// A quick test, safe on any thread, that lets through every line in which a message of some form begins.
bool has_failure_landmark(std::string_view line);

// Offers lines to the parser of each text form. Processes that share a log have their own, as their lines interleave.
class FailureText {
 public:
  // Unless the text is of a running job, this throws FormatError past the limits in tf/failure_limits.h.
  explicit FailureText(RecordSink& sink, bool is_of_running_job = false);
  FailureText(const FailureText&) = delete;
  FailureText& operator=(const FailureText&) = delete;
  ~FailureText();

  // It needs each line that passes the test above, and a few more than kLinesOfWrapping after it.
  void add_line(std::string_view text, int64_t number, bool has_landmark);
  void deliver_complete();
  void finish();

 private:
  class ProcessParsers;

  void read_until(size_t lines_left);
  ProcessParsers& parsers_of(std::string_view process);

  RecordSink& sink_;
  TextAllowance allowance_;
  MemorySettings settings_;
  PastedLines lines_;
  std::map<std::string, std::unique_ptr<ProcessParsers>, std::less<>> by_process_;
  std::vector<ProcessParsers*> with_new_lines_;
  bool has_new_lines_ = false;
};

}  // namespace mlog

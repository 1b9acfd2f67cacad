#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "model/record_sink.h"
#include "read/failure/text_form.h"

namespace mlog {

// A quick test, safe on any thread, that lets through every line that some form needs.
bool may_tell_of_failure(std::string_view line);

// Offers lines to the parser of each text form. Processes that share a log have their own, as their lines interleave.
class FailureText {
 public:
  explicit FailureText(RecordSink& sink);
  FailureText(const FailureText&) = delete;
  FailureText& operator=(const FailureText&) = delete;
  ~FailureText();

  void add_line(std::string_view process, const LogLine& line);
  void deliver_complete();
  void finish();

 private:
  class ProcessParsers;

  RecordSink& sink_;
  std::map<std::string, std::unique_ptr<ProcessParsers>, std::less<>> by_process_;
  bool has_new_lines_ = false;
};

}  // namespace mlog

// A text form is one way in which a program tells of a failure, in one line or many. Its parser knows a line by the
// message alone, since a paste may be quoted, indented or lack any part.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "model/record_sink.h"

namespace mlog {

struct LogLine {
  std::string_view text;
  int64_t number;
};

// The process whose lines a parser is given, and where its findings go.
class FormOutput {
 public:
  virtual ~FormOutput() = default;
  virtual const std::string& process() const = 0;
  virtual RecordSink& sink() = 0;
  // An error must reach the sink after the failure that caused it, which another parser may still be reading.
  virtual void deliver_error(FailedTensor error) = 0;
};

class FormParser {
 public:
  virtual ~FormParser() = default;
  // Returns whether the line was this form's. If not, the next parser is asked.
  virtual bool take(const LogLine& line) = 0;
  // Returns whether it took the error over, to deliver after a failure of its own.
  virtual bool hold_back(FailedTensor& /*error*/) { return false; }
  // Memory records follow, and a failure that is whole must come before them.
  virtual void deliver_if_complete() {}
  virtual void finish() {}
};

struct TextForm {
  // A regular expression that is found in every line that the parser needs. Other lines never reach it, which keeps
  // ordinary logs fast.
  std::string_view landmarks;
  std::unique_ptr<FormParser> (*make_parser)(FormOutput& output);
};

template <typename Parser>
std::unique_ptr<FormParser> make_form_parser(FormOutput& output) {
  return std::make_unique<Parser>(output);
}

// Each is defined in the file of its name, and is a row of the table in failure_text.cpp.
extern const TextForm kHarmlessWarningForm;
extern const TextForm kBfcDumpForm;
extern const TextForm kKernelErrorForm;
extern const TextForm kXlaErrorForm;
extern const TextForm kDeviceSizeForm;

}  // namespace mlog

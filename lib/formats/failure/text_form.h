// A text form is one way in which a program tells of a failure, in one line or many. Its parser knows a line by the
// message alone, since a paste may be quoted, indented or lack any part.
#pragma once

#include <memory>
#include <string_view>

#include "formats/failure/error_draft.h"
#include "formats/failure/pasted_lines.h"
#include "model/notice.h"

namespace mlog {

// Where the findings about one process go.
struct FormOutput {
  RecordSink& sink;
  ErrorDraft& errors;
};

class FormParser {
 public:
  explicit FormParser(FormOutput output) : output_(output) {}
  virtual ~FormParser() = default;

  // Returns whether it took a message from the line. If not, the next parser is asked.
  virtual bool take(PastedLines& line) = 0;
  // An error must reach the sink after the failure that caused it, which this parser may still be reading. Returns
  // whether it took the error over, to deliver later.
  virtual bool hold_back(RaisedError& /*error*/) { return false; }
  // Memory records follow, and a failure that is whole must come before them.
  virtual void deliver_if_complete() {}
  virtual void finish() {}

 protected:
  RecordSink& sink() const { return output_.sink; }
  ErrorDraft& errors() const { return output_.errors; }

 private:
  FormOutput output_;
};

struct TextForm {
  // A regular expression that is found in every line in which one of its messages begins. Other lines never reach the
  // parser, which keeps ordinary logs fast. A line may end at any space in it, so each word must be an expression by
  // itself; \s is a space at which no line ends.
  std::string_view landmarks;
  std::unique_ptr<FormParser> (*make_parser)(FormOutput output);
  bool drafts_errors = true;  // If not, the error before is delivered before the parser is asked.
};

template <typename Parser>
std::unique_ptr<FormParser> make_form_parser(FormOutput output) {
  return std::make_unique<Parser>(output);
}

// Each is defined in the file of its name in forms/, and is a row of the table in failure_text.cpp.
extern const TextForm kAllocationReportForm;
extern const TextForm kBfcDumpForm;
extern const TextForm kDeviceSizeForm;
extern const TextForm kDriverErrorForm;
extern const TextForm kFailedOpForm;
extern const TextForm kHostErrorForm;
extern const TextForm kKernelErrorForm;
extern const TextForm kKillForm;
extern const TextForm kMallocAsyncForm;
extern const TextForm kOtherResourceForm;
extern const TextForm kShortageForm;
extern const TextForm kTpuErrorForm;
extern const TextForm kTracebackForm;
extern const TextForm kUnknownWordsForm;
extern const TextForm kXlaBuffersForm;
extern const TextForm kXlaErrorForm;

}  // namespace mlog

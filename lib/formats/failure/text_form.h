// A text form is one way in which a program tells of a failure, in one line or many. Its parser knows a line by the
// message alone, since a paste may be quoted, indented or lack any part.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/pattern.h"
#include "formats/failure/error_draft.h"
#include "formats/failure/pasted_lines.h"
#include "model/notice.h"
#include "tf/failure_limits.h"

namespace mlog {

// XLA lists 20 buffers and TensorFlow 100.
constexpr size_t kMostListedBuffers = 256;

// How much more of a text may be about failures. tf/failure_limits.h has the figures.
class TextAllowance {
 public:
  explicit TextAllowance(bool is_of_running_job) : is_of_running_job_(is_of_running_job) {}

  // These throw FormatError past their limit. But a job that is being recorded must run on, so its dump loses the row,
  // and this returns false.
  bool take_dump_rows(int64_t rows, const PastedLines& line);
  void take_messages(int64_t messages, int64_t line);
  void take_job_line(const PastedLines& line);
  void return_dump_rows(int64_t rows) { dump_rows_ -= rows; }

 private:
  bool is_of_running_job_;
  int64_t dump_rows_ = 0;
  int64_t messages_ = 0;
  int64_t job_lines_ = 0;
};

// What a line with this text counts for.
inline int64_t weight_of(std::string_view text) { return 1 + static_cast<int64_t>(text.size() / kBytesCountedAsLine); }

// Where the findings about one process go.
struct FormOutput {
  RecordSink& sink;
  ErrorDraft& errors;
  TextAllowance& allowance;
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
  TextAllowance& allowance() const { return output_.allowance; }
  // Of this line's process, after the error before it.
  void warn(MemoryWarning warning, const PastedLines& line) const;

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

// A form whose parser remembers nothing from line to line is just its take() function.
template <bool (*Take)(PastedLines& line, ErrorDraft& errors)>
std::unique_ptr<FormParser> make_form_parser(FormOutput output) {
  struct Parser final : FormParser {
    using FormParser::FormParser;
    bool take(PastedLines& line) override { return Take(line, errors()); }
  };
  return std::make_unique<Parser>(output);
}

// Each form is a row of the table in failure_text.cpp.
// bfc_dump.cpp
extern const TextForm kBfcDumpForm;
// gpu_forms.cpp
extern const TextForm kMallocAsyncForm, kDriverErrorForm, kDeviceSizeForm;
// warning_forms.cpp
extern const TextForm kShortageForm, kOtherResourceForm;
// xla_forms.cpp
extern const TextForm kXlaErrorForm, kXlaBuffersForm, kTpuErrorForm, kCpuCompilerForm;
// job_notes.cpp
extern const TextForm kSettingForm, kProgressForm;
// python_forms.cpp
extern const TextForm kKernelErrorForm, kFailedOpForm, kAllocationReportForm, kTracebackForm;
// host_forms.cpp
extern const TextForm kHostErrorForm, kKillForm, kUnknownWordsForm;

// What the parsers share.

// A number that overflows gives -1, and so counts as an invalid size.
int64_t printed_number(std::string_view digits);

// "4194304" and "512B" are exact; "4.00MiB", "4.00M" and "184. MiB" are good to half of their last digit.
std::optional<Figure> printed_size(std::string_view text);

// From what stands between a shape's brackets. Nothing if it is longer than any tensor's.
std::optional<std::vector<int64_t>> printed_dimensions(std::string_view text);

// A line as it can stand in a sentence: without its logger's prefix, and of a bounded length.
std::string quotation(std::string_view line);

// Whether a line that has the `words` of a failure only mentions one: it is advice, a denial, a setting, a command, or
// a line of code in a traceback.
bool only_mentions_failure(std::string_view line, const Pattern& words);
// "Resource exhausted" and "failed to allocate" are also said of a full disk, a port, or a server that is asked too
// much.
bool is_of_other_resource(std::string_view line);

}  // namespace mlog

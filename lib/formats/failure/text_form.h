// A text form is one way in which a program tells of a failure, in one line or many. Its parser knows a line by the
// message alone, since a paste may be quoted, indented or lack any part.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/pattern.h"
#include "formats/failure/pasted_lines.h"
#include "model/notice.h"

namespace mlog {

// The parts of one error are no more lines apart than this. IPython's excerpts of code make the widest gaps.
constexpr int64_t kLinesWithinError = 25;
// XLA lists 20 buffers and TensorFlow 100.
constexpr size_t kMostListedBuffers = 256;

// The error that one process is in the middle of printing. Its traceback comes before it, and its op and its buffers
// after, each in a form of its own.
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
extern const TextForm kMallocAsyncForm, kShortageForm, kDriverErrorForm, kDeviceSizeForm;
// xla_forms.cpp
extern const TextForm kXlaErrorForm, kXlaBuffersForm, kTpuErrorForm;
// python_forms.cpp
extern const TextForm kKernelErrorForm, kFailedOpForm, kAllocationReportForm, kTracebackForm;
// host_forms.cpp
extern const TextForm kHostErrorForm, kKillForm, kUnknownWordsForm, kOtherResourceForm;

// What the parsers share.

// A number that overflows gives -1, and so counts as an invalid size.
int64_t printed_number(std::string_view digits);

// "4194304" and "512B" are exact; "4.00MiB", "4.00M" and "184. MiB" are good to half of their last digit.
std::optional<Figure> printed_size(std::string_view text);

// From what stands between a shape's brackets.
std::vector<int64_t> printed_dimensions(std::string_view text);

// A line as it can stand in a sentence: without its logger's prefix, and of a bounded length.
std::string quotation(std::string_view line);

// Whether a line that has the `words` of a failure only mentions one: it is advice, a denial, a setting, a command, or
// a line of code in a traceback.
bool only_mentions_failure(std::string_view line, const Pattern& words);
// "Resource exhausted" and "failed to allocate" are also said of a full disk, a port, or a server that is asked too
// much.
bool is_of_other_resource(std::string_view line);

}  // namespace mlog

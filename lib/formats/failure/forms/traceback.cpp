// Where the job was when an error came: the frames of Python's and IPython's tracebacks, and Keras's epochs.
#include <fmt/format.h>

#include <utility>

#include "base/text.h"
#include "formats/failure/text_form.h"
#include "tf/failure_log.h"

namespace mlog {
namespace {

class TracebackParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    return take_chaining(line) || take_heading(line) || take_frame(line) || take_epoch(line);
  }

 private:
  // The traceback after this only shows where the error was caught and raised again.
  bool take_chaining(PastedLines& line) {
    static const Pattern chaining = message_pattern("The above exception was|During handling of the");
    if (!line.take_match(chaining)) return false;
    const RaisedError* error = errors().amend(line);
    source_to_keep_ = error != nullptr ? error->source : "";
    return true;
  }

  bool take_heading(PastedLines& line) {
    static const Pattern of_error = message_pattern(R"(Traceback \(most recent call last\))");
    // The frames that follow are where the op was written. Up to TensorFlow 2.6 they come after the error.
    static const Pattern of_op =
        message_pattern(R"((?:Caused by op|Original stack trace for|Detected at node) u?'?([^\s']+))");
    if (const auto op = line.take<1>(of_op)) {
      RaisedError* error = errors().amend(line);
      if (error != nullptr && error->op.empty() && error->kind == ErrorKind::kUnknownWords) error->op = (*op)[0];
      defines_op_ = error != nullptr && error->op == (*op)[0];
      return true;
    }
    if (!line.take_match(of_error)) return false;
    errors().begin_traceback();
    first_raised_at_ = std::exchange(source_to_keep_, "");
    defines_op_ = false;
    return true;
  }

  bool take_frame(PastedLines& line) {
    static const Pattern of_python = message_pattern(R"re(File "([^"\n]+)", line (\d+))re");
    static const Pattern of_ipython(R"((?:File|│)\s+([^\n]+?\.py):(\d+)|Cell\s(In\s?\[\d+\]),\sline\s(\d+))");
    // Older IPython gives the file on one line, and marks its line in the code below.
    static const Pattern old_file(
        R"((<ipython-input-[^>]*>|In\s\[\d+\]|[^\s\[]+\.py)(?:\]\(\S*\))?,?\sin\s(?:<[^\n]*>|\w+\())");
    static const Pattern old_line(R"(^[\s>#]*-+>\s+(\d+)\s)");
    if (const auto frame = line.take<2>(of_python)) {
      note((*frame)[0], (*frame)[1], line);
    } else if (const auto fields = line.take<4>(of_ipython)) {
      const auto [file, number, cell, number_in_cell] = *fields;
      if (file.empty()) note(cell, number_in_cell, line);
      if (!file.empty()) note(file, number, line);
    } else if (const auto name = line.take<1>(old_file)) {
      file_ = (*name)[0];
      // A folder's name may have a space in it, and the part before that may be what shows a library.
      if (!is_users_file(line.whole())) file_.clear();
      errors().note_framework(framework_in_line(line.whole()));
      errors().note_frame("", line);
    } else if (const auto marked = line.take<1>(old_line)) {
      note(std::string(file_), (*marked)[0], line);
    } else {
      return false;
    }
    return true;
  }

  void note(std::string_view file, std::string_view number, const PastedLines& line) {
    std::string source;
    if (is_users_file(file)) {
      source = fmt::format("{}:{}", file, number);
    } else {
      errors().note_framework(framework_in_line(file));
    }
    errors().note_frame(first_raised_at_.empty() ? source : first_raised_at_, line);
    file_.clear();
    RaisedError* error = defines_op_ ? errors().amend(line) : nullptr;
    if (error != nullptr && !source.empty()) error->source = source;
  }

  bool take_epoch(PastedLines& line) {
    static const Pattern epoch(R"((?m)Epoch\s(\d{1,9})/\d+\s*$)");
    const auto number = line.take<1>(epoch);
    if (number) errors().note_epoch(parse_integer<int64_t>((*number)[0]).value_or(0));
    return number.has_value();
  }

  std::string file_;
  std::string source_to_keep_;   // For the next traceback.
  std::string first_raised_at_;  // For this one.
  bool defines_op_ = false;
};

}  // namespace

const TextForm kTracebackForm{
    R"(Traceback \(most|Caused by op|Original stack trace|Detected at node|File\s"|(File|│)\s.*\.py:\d|Cell\sIn\s?\[)"
    R"(|<ipython-input-|Input\sIn\s\[|\.py(\]\(\S*\))?\sin\s|^[\s>#]*-+>\s+\d+\s|Epoch\s\d+/\d+\s*$)"
    R"(|The\sabove\sexception|During\shandling)",
    make_form_parser<TracebackParser>};

}  // namespace mlog

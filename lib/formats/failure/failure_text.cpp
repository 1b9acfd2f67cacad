#include "formats/failure/failure_text.h"

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/failure/size_checks.h"

namespace mlog {
namespace {

// A line goes first to the form whose landmark comes first in it, and of equals to the earlier row.
constexpr std::array kTextForms{&kShortageForm,    &kMallocAsyncForm,   &kBfcDumpForm,          &kDeviceSizeForm,
                                &kKernelErrorForm, &kFailedOpForm,      &kAllocationReportForm, &kXlaErrorForm,
                                &kTpuErrorForm,    &kCpuCompilerForm,   &kXlaBuffersForm,       &kDriverErrorForm,
                                &kHostErrorForm,   &kKillForm,          &kTracebackForm,        &kProgressForm,
                                &kSettingForm,     &kOtherResourceForm, &kUnknownWordsForm};

// A log with a new label on each line must not fill memory.
constexpr size_t kMostFailingProcesses = 1024;
// A paste that has lost its line breaks has many. Each costs a search of the rest.
constexpr int kMostMessagesInLine = 256;

// A very long line, such as a progress bar with a message in it, is read as if it had been wrapped.
std::string_view take_piece(std::string_view& text) {
  constexpr size_t kLongestPiece = 4 * kKiB;
  size_t length = text.size();
  if (length > kLongestPiece) length = std::min(text.rfind(' ', kLongestPiece), kLongestPiece) + 1;
  const std::string_view piece = text.substr(0, length);
  text.remove_prefix(length);
  return piece;
}

// "Out of memory" is found too in a line that ends in "Out", or in "Out of".
std::string wrappable(std::string_view landmarks) {
  static const Pattern later_word(R"( ([^ |]+))");
  return later_word.replace_all(landmarks, R"((?:\\s+\1|\\s*$))");
}

Pattern landmarks_but_for(const TextForm* left_out) {
  std::vector<std::string> landmarks;
  for (const TextForm* form : kTextForms) {
    if (form != left_out) landmarks.push_back(wrappable(form->landmarks));
  }
  return Pattern(joined(landmarks, "|"));
}

std::vector<Pattern> landmarks_by_form() {
  std::vector<Pattern> landmarks;
  landmarks.reserve(kTextForms.size());
  for (const TextForm* form : kTextForms) landmarks.emplace_back(wrappable(form->landmarks));
  return landmarks;
}

size_t row_of(const TextForm& form) {
  return static_cast<size_t>(std::ranges::find(kTextForms, &form) - kTextForms.begin());
}

// Rows of kTextForms, in the order in which to ask them.
std::vector<size_t> forms_to_ask(const PastedLines& line, TextAllowance& allowance) {
  static const std::vector<Pattern> landmarks = landmarks_by_form();
  // A log may have a million lines of dumps, tracebacks or epochs, which these spare a search for each other form.
  // That more than halves the time for a dump.
  static const Pattern not_of_dump = landmarks_but_for(&kBfcDumpForm);
  static const std::array of_job{std::pair{&kTracebackForm, landmarks_but_for(&kTracebackForm)},
                                 std::pair{&kProgressForm, landmarks_but_for(&kProgressForm)}};
  const std::string_view text = line.rest();
  if (line.is_untouched() && !not_of_dump.found_in(text)) return {row_of(kBfcDumpForm)};
  for (const auto& [form, not_of_form] : of_job) {
    if (!line.is_untouched() || not_of_form.found_in(text)) continue;
    allowance.take_job_line(line);
    return {row_of(*form)};
  }
  if (!has_failure_landmark(text)) return {};
  allowance.take_messages(weight_of(text), line.number());
  std::vector<size_t> rows;
  std::array<const char*, kTextForms.size()> starts{};
  for (size_t row = 0; row < kTextForms.size(); ++row) {
    const TextForm* form = kTextForms.at(row);
    const std::optional<std::string_view> landmark = landmarks[row].find(text);
    if (!landmark) continue;
    rows.push_back(row);
    starts.at(row) = form == &kUnknownWordsForm ? text.data() + text.size() : landmark->data();
  }
  std::ranges::stable_sort(rows, {}, [&](size_t row) { return starts.at(row); });
  return rows;
}

}  // namespace

bool has_failure_landmark(std::string_view line) {
  static const Pattern landmarks = landmarks_but_for(nullptr);
  return landmarks.found_in(line);
}

class FailureText::ProcessParsers {
 public:
  ProcessParsers(RecordSink& sink, TextAllowance& allowance, MemorySettings& settings)
      : sink_(sink),
        allowance_(allowance),
        errors_(settings, [this](RaisedError error) { deliver_after_its_failure(std::move(error)); }) {
    for (const TextForm* form : kTextForms) parsers_.push_back(form->make_parser({sink, errors_, allowance}));
  }

  // Returns whether it is the first since deliver_complete().
  bool note_new_line() { return !std::exchange(has_new_lines_, true); }
  void note_other_line(const PastedLines& line) { errors_.note_other_line(line); }

  void read(PastedLines& line) {
    for (int i = 0; i < kMostMessagesInLine && !line.rest().empty(); ++i) {
      if (!take_message(line)) return;
    }
  }

  void deliver_complete() {
    has_new_lines_ = false;
    errors_.deliver();
    for (const auto& parser : parsers_) parser->deliver_if_complete();
  }

  void finish() {
    errors_.deliver();
    for (const auto& parser : parsers_) parser->finish();
  }

 private:
  bool take_message(PastedLines& line) {
    for (const size_t row : forms_to_ask(line, allowance_)) {
      // The error belongs to what came before this line.
      if (!kTextForms.at(row)->drafts_errors) errors_.deliver();
      if (parsers_[row]->take(line)) return true;
    }
    return false;
  }

  void deliver_after_its_failure(RaisedError error) {
    allowance_.take_messages(std::ssize(error.buffers), error.line);
    for (const auto& parser : parsers_) {
      if (parser->hold_back(error)) return;
    }
    deliver_error(std::move(error), sink_);
  }

  RecordSink& sink_;
  TextAllowance& allowance_;
  ErrorDraft errors_;
  std::vector<std::unique_ptr<FormParser>> parsers_;
  bool has_new_lines_ = false;
};

FailureText::FailureText(RecordSink& sink, bool is_of_running_job) : sink_(sink), allowance_(is_of_running_job) {}
FailureText::~FailureText() = default;

void FailureText::add_line(std::string_view text, int64_t number, bool has_landmark) {
  if (has_landmark) has_new_lines_ = true;
  do {
    lines_.push(take_piece(text), number, has_landmark);
    read_until(kLinesOfWrapping);
  } while (has_landmark && !text.empty());
}

void FailureText::read_until(size_t lines_left) {
  for (; lines_.size() > lines_left; lines_.end_line()) {
    if (lines_.begin_line()) {
      ProcessParsers& own = parsers_of(lines_.process());
      if (own.note_new_line()) with_new_lines_.push_back(&own);
      own.read(lines_);
    } else if (const auto own = by_process_.find(lines_.process()); own != by_process_.end()) {
      own->second->note_other_line(lines_);
    }
  }
}

FailureText::ProcessParsers& FailureText::parsers_of(std::string_view process) {
  if (by_process_.size() >= kMostFailingProcesses && !by_process_.contains(process)) process = {};
  std::unique_ptr<ProcessParsers>& own = by_process_[std::string(process)];
  if (!own) own = std::make_unique<ProcessParsers>(sink_, allowance_, settings_);
  return *own;
}

void FailureText::deliver_complete() {
  if (!std::exchange(has_new_lines_, false)) return;
  read_until(0);
  for (ProcessParsers* own : std::exchange(with_new_lines_, {})) own->deliver_complete();
}

void FailureText::finish() {
  lines_.end_input();
  read_until(0);
  for (const auto& [process, own] : by_process_) own->finish();
}

}  // namespace mlog

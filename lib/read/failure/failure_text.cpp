#include "read/failure/failure_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "base/pattern.h"

namespace mlog {
namespace {

// A line goes to the first that takes it.
constexpr std::array kTextForms{&kHarmlessWarningForm, &kBfcDumpForm, &kKernelErrorForm, &kXlaErrorForm,
                                &kDeviceSizeForm};

// A log with a new label on each line must not fill memory.
constexpr size_t kMostFailingProcesses = 1024;

Pattern all_landmarks() {
  std::vector<std::string_view> landmarks;
  landmarks.reserve(kTextForms.size());
  for (const TextForm* form : kTextForms) landmarks.push_back(form->landmarks);
  return Pattern(fmt::format("{}", fmt::join(landmarks, "|")));
}

}  // namespace

bool may_tell_of_failure(std::string_view line) {
  static const Pattern landmarks = all_landmarks();
  return landmarks.found_in(line);
}

class FailureText::ProcessParsers final : public FormOutput {
 public:
  ProcessParsers(std::string_view process, RecordSink& sink) : process_(process), sink_(sink) {
    for (const TextForm* form : kTextForms) parsers.push_back(form->make_parser(*this));
  }

  const std::string& process() const override { return process_; }
  RecordSink& sink() override { return sink_; }

  void deliver_error(FailedTensor error) override {
    error.process = process_;
    for (const auto& parser : parsers) {
      if (parser->hold_back(error)) return;
    }
    sink_.on_notice(std::move(error));
  }

  std::vector<std::unique_ptr<FormParser>> parsers;

 private:
  std::string process_;
  RecordSink& sink_;
};

FailureText::FailureText(RecordSink& sink) : sink_(sink) {}
FailureText::~FailureText() = default;

void FailureText::add_line(std::string_view process, const LogLine& line) {
  if (by_process_.size() >= kMostFailingProcesses && !by_process_.contains(process)) process = {};
  std::unique_ptr<ProcessParsers>& own = by_process_[std::string(process)];
  if (!own) own = std::make_unique<ProcessParsers>(process, sink_);
  has_new_lines_ = true;
  for (const auto& parser : own->parsers) {
    if (parser->take(line)) return;
  }
}

void FailureText::deliver_complete() {
  if (!has_new_lines_) return;
  has_new_lines_ = false;
  for (const auto& [process, own] : by_process_) {
    for (const auto& parser : own->parsers) parser->deliver_if_complete();
  }
}

void FailureText::finish() {
  for (const auto& [process, own] : by_process_) {
    for (const auto& parser : own->parsers) parser->finish();
  }
}

}  // namespace mlog

#include "replay/runs/process_splitter.h"

#include <algorithm>

#include "formats/read_log.h"

namespace mlog {
namespace {

// Each costs memory before it has a single record. Any beyond share the last one's replay, which then warns of a blend.
constexpr int64_t kMostProcesses = 1024;
// A recording has its start, its end and a few defects.
constexpr size_t kMostSharedNotices = 64;

bool concerns_every_process(const Notice& notice) {
  return std::holds_alternative<CaptureStart>(notice) || std::holds_alternative<CaptureEnd>(notice) ||
         std::holds_alternative<Defect>(notice);
}

}  // namespace

ProcessSplitter::ProcessSplitter(std::shared_ptr<Names> names, Keep keep, OptionsForProcess options_for)
    : names_(std::move(names)), keep_(keep), options_for_(std::move(options_for)) {
  switch_to(1);
}

std::vector<Run> ProcessSplitter::read(std::unique_ptr<ByteSource> source, const std::string& name,
                                       const ReadOptions& options) {
  const ReadResult whole = read_log(std::move(source), name, options, *this);
  ReadResult& first = processes_[1].counted;
  first = whole;
  for (const auto& [number, process] : processes_) {
    if (number == 1) continue;
    first.memory_records -= process.counted.memory_records;
    first.trace_events -= process.counted.trace_events;
  }
  std::vector<Run> runs;
  for (const auto& [number, process] : processes_) {
    if (!process.replay) continue;
    ReadResult input = whole;
    input.memory_records = process.counted.memory_records;
    input.trace_events = process.counted.trace_events;
    runs.push_back(process.replay->finish(input));
    runs.back().process = number;
    runs.back().process_count = process_count();
  }
  return runs;
}

void ProcessSplitter::on_records(std::span<const Record> records) {
  if (!in_first_) current_->counted.count(records);
  if (current_->replay) current_->replay->on_records(records);
}

void ProcessSplitter::on_notice(Notice notice) {
  if (const auto* next = std::get_if<ProcessSwitch>(&notice)) return switch_to(next->process);
  if (!concerns_every_process(notice)) {
    if (current_->replay) current_->replay->on_notice(std::move(notice));
    return;
  }
  if (std::holds_alternative<CaptureStart>(notice)) {
    about_the_recording_.clear();
    switch_to(1);
  }
  for (const auto& [number, process] : processes_) {
    if (process.replay) process.replay->on_notice(notice);
  }
  if (about_the_recording_.size() < kMostSharedNotices) about_the_recording_.push_back(std::move(notice));
}

void ProcessSplitter::switch_to(int64_t number) {
  // A recording numbers its processes without gaps.
  number = std::clamp<int64_t>(number, 1, std::min(std::ssize(processes_) + 1, kMostProcesses));
  const auto [entry, added] = processes_.try_emplace(number);
  current_ = &entry->second;
  in_first_ = number == 1;
  if (!added) return;
  std::optional<ReplayOptions> options = options_for_(number);
  if (!options) return;
  if (keep_ == Keep::kOnlyLast && number > 1) {
    for (auto& [earlier, process] : processes_) process.replay.reset();
    for (BufferObserver* observer : options->books.observers) observer->on_next_run();
  }
  current_->replay = std::make_unique<LogReplay>(std::move(*options), names_);
  for (const Notice& notice : about_the_recording_) current_->replay->on_notice(notice);
}

}  // namespace mlog

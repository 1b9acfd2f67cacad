#include "replay/log_replay.h"

#include <algorithm>

#include "replay/coverage.h"
#include "replay/defects.h"
#include "replay/failure_log.h"
#include "replay/steps/markers.h"
#include "tf/bfc.h"

namespace mlog {
namespace {

Event to_event(const Record& record, Names& names) {
  Event event{.kind = record.kind,
              .deferred = record.deferred,
              .numbered = record.numbered,
              .first_output = record.kind == RecordKind::kTensorOutput && record.output_index == 0,
              .allocator = names.allocator(record.allocator),
              .dtype = record.dtype,
              .thread = record.thread,
              .step_id = record.step_id,
              .id = std::max<int64_t>(record.allocation_id, 0),  // BFC answers -1 for a chunk that is not in use.
              .bytes = record.allocated_bytes,
              .requested = record.requested_bytes,
              .address = record.address,
              .time_micros = record.time_micros};
  if (record.kind == RecordKind::kOpBegin) event.id = record.op_site;
  if (event.bytes == 0) event.bytes = record.requested_bytes;
  if (event.requested == 0) event.requested = record.allocated_bytes;
  if (!record.name.empty() && record.kind != RecordKind::kStep) event.kernel = names.kernel(record.name);
  // A shape is needed only where the record may describe a new buffer.
  const bool may_be_new = record.allocation_id != 0 || record.kind == RecordKind::kTensorAllocation;
  if (record.has_shape && may_be_new) event.shape = names.shape(record.shape);
  return event;
}

}  // namespace

LogReplay::LogReplay(ReplayOptions options, std::shared_ptr<Names> names)
    : options_(std::move(options)), names_(*names), traits_(*names) {
  run_.names = std::move(names);
  unobserved_.observers.clear();
  begin_run();
}

void LogReplay::on_records(std::span<const Record> records) {
  refusals_.on_records(records);
  for (const Record& record : records) splitter_.push(to_event(record, names_));
}

void LogReplay::on_notice(Notice notice) {
  std::visit([this](auto& content) { take(std::move(content)); }, notice);
}

Run LogReplay::finish(const ReadResult& input) {
  splitter_.finish();
  end_run(true);
  run_.input = input;
  run_.is_picked = options_.run.has_value();
  if (capture_of_run_) run_.capture = captures_[*capture_of_run_];
  set_refusals_aside();

  Coverage coverage = assess_coverage(names_, run_.accounts.all, run_.steps, run_.lifetimes.buffers);
  run_.accounts.reported = std::move(coverage.reported);
  std::ranges::move(coverage.warnings, std::back_inserter(run_.warnings));
  note_limits();
  mark_lower_bounds(run_.accounts, run_.warnings, names_);
  std::ranges::move(assess_markers(run_.steps), std::back_inserter(run_.warnings));
  if (unknown_records_ > 0) {
    add_to_defects(run_.warnings, {Anomaly::kUnknownRecords, unknown_records_, seen::UnknownKinds{unknown_records_}});
  }
  if (run_.capture) warn_if_unfinished(run_.warnings, *run_.capture, input.all_records());
  assess_writers();
  sort_worst_first(run_.warnings);
  return std::move(run_);
}

void LogReplay::on_event(const Event& event) {
  if (event.kind == RecordKind::kFailurePlace) run_.failures[static_cast<size_t>(event.id)].run = run_.run_count;
  current_->push(event);
}

void LogReplay::on_next_run() {
  end_run(false);
  ++run_.run_count;
  begin_run();
}

// Every run is replayed, since `oom` names the buffers behind the failures of all.
void LogReplay::begin_run() {
  if (options_.run && *options_.run != run_.run_count) {
    current_.emplace(names_, traits_, options_.steps, unobserved_, run_.failures, facts_, programs_);
    return;
  }
  if (run_.run_count > 1) {
    for (BufferObserver* observer : options_.books.observers) observer->on_next_run();
  }
  current_.emplace(names_, traits_, options_.steps, options_.books, run_.failures, facts_, programs_);
}

void LogReplay::end_run(bool is_last) {
  current_->flush();
  const bool is_wanted = options_.run == run_.run_count || (!options_.run && is_last);
  if (!is_wanted) return;
  run_.number = run_.run_count;
  if (!captures_.empty()) capture_of_run_ = captures_.size() - 1;
  if (const int64_t count = current_->overflowing_sizes()) {
    add_to_defects(run_.warnings, {Anomaly::kInvalidSizes, count, seen::OverflowingSizes{count}});
  }
  current_->close(run_.accounts, run_.lifetimes, run_.steps, run_.inside);
}

void LogReplay::take(const Defect& defect) { add_defect(run_.warnings, defect); }

void LogReplay::take(Failure failure) {
  const Event place{.kind = RecordKind::kFailurePlace,
                    .allocator = names_.allocator(failure.allocator),
                    .id = std::ssize(run_.failures)};
  refusals_.on_dump();
  // A healthy GPU job may print thousands of dumps, so those that are settled give their memory back.
  if (!run_.failures.empty() && !run_.failures.back().tensor && refusals_.is_refusal(run_.failures.size() - 1, false)) {
    run_.failures.back().failure.chunks = std::vector<Chunk>();
    run_.failures.back().live = std::vector<Buffer>();
  }
  run_.failures.push_back({.failure = std::move(failure), .number = place.id + 1});
  splitter_.push(place);
}

void LogReplay::take(FailedTensor error) {
  if (!attach_to_failure(error, run_.failures)) {
    take(failure_behind(error));
    run_.failures.back().tensor = std::move(error);
  }
  if (run_.failures.back().tensor) refusals_.on_error();
}

void LogReplay::take(const HarmlessWarning& /*warning*/) {
  ++run_.harmless_warnings;
  refusals_.on_reassurance();
}

void LogReplay::take(CaptureStart start) {
  // First, so that the run which ends here keeps its own capture.
  splitter_.begin_capture();
  captures_.push_back({std::move(start)});
}

void LogReplay::take(CaptureEnd end) {
  if (!captures_.empty()) captures_.back().end = end;
}

void LogReplay::take(AgentFact fact) {
  if (std::holds_alternative<fact::AgentStart>(fact)) {
    // The process has started another program in its place.
    if (agent_has_started_) splitter_.begin_capture();
    agent_has_started_ = true;
  }
  if (const auto* failure = std::get_if<fact::HookFailure>(&fact)) {
    add_to_defects(run_.warnings, {Anomaly::kAgentFailed, 1, seen::HookOff{failure->hook, failure->error}});
  }
  facts_.push_back(std::move(fact));
  splitter_.push({.kind = RecordKind::kFactPlace});
}

void LogReplay::take(const AllocatorLimit& limit) {
  if (limit.bytes > 0 && is_valid_size(limit.bytes)) limits_[limit.allocator] = limit.bytes;
}

// The later sources are the more exact.
void LogReplay::note_limits() {
  for (const AllocatorId allocator : run_.accounts.reported) {
    Account& account = run_.accounts.all[allocator.index];
    if (const auto told = limits_.find(names_[allocator]); told != limits_.end()) account.limit = told->second;
    if (is_whole_pool(account.regions)) account.limit = account.regions.first;
    for (const LoggedFailure& logged : run_.failures) {
      const bool is_its_own = logged.run == run_.number && logged.failure.allocator == names_[allocator];
      if (is_its_own && logged.failure.limit) account.limit = logged.failure.limit->bytes;
    }
  }
}

void LogReplay::set_refusals_aside() {
  if (run_.input.trace_events > 0) refusals_.note_trace();
  const bool job_failed = captures_.empty() || !captures_.back().end || captures_.back().end->shell_status() != 0;
  std::vector<LoggedFailure> real;
  for (size_t i = 0; i < run_.failures.size(); ++i) {
    if (run_.failures[i].tensor || !refusals_.is_refusal(i, job_failed)) {
      real.push_back(std::move(run_.failures[i]));
      real.back().number = std::ssize(real);
    } else if (!refusals_.was_reassured(i)) {
      ++run_.harmless_warnings;
    }
  }
  run_.failures = std::move(real);
}

// Whether the log is the work of several processes at once, or of one after another.
void LogReplay::assess_writers() {
  if (has_warning(run_.warnings, Anomaly::kMultipleProcesses)) return;
  int64_t collisions = 0;
  for (const Account& account : run_.accounts.all) collisions += account.ids.collisions;
  if (splitter_.sees_several_processes(collisions)) {
    run_.warnings.push_back({Anomaly::kMultipleProcesses, 1, seen::SeveralCounters{}});
  } else if (run_.run_count > 1 && !options_.run) {
    run_.warnings.push_back({Anomaly::kMultipleRuns, run_.run_count});
  }
}

}  // namespace mlog

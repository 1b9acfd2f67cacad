#include "replay/log_replay.h"

#include <algorithm>

#include "replay/coverage.h"
#include "replay/defects.h"
#include "replay/steps/markers.h"
#include "tf/bfc.h"

namespace mlog {
namespace {

Event to_event(const Record& record, Names& names) {
  Event event{.kind = record.kind,
              .deferred = record.deferred,
              .numbered = record.numbered,
              .first_output = record.kind == RecordKind::kTensorOutput && record.output_index == 0,
              .allocator = names.allocator_of(record),
              .dtype = record.dtype,
              .thread = record.thread,
              .step_id = record.step_id,
              .id = std::max<int64_t>(record.allocation_id, 0),  // BFC answers -1 for a chunk that is not in use.
              .bytes = record.allocated_bytes,
              .requested = record.requested_bytes,
              .address = record.address,
              .time_micros = record.time_micros};
  if (record.kind == RecordKind::kOpBegin) event.id = record.op_site;
  if (record.kind == RecordKind::kKernelBegin) event.id = names.inputs(record.inputs).index;
  if (event.bytes == 0) event.bytes = record.requested_bytes;
  if (event.requested == 0) event.requested = record.allocated_bytes;
  if (!record.name.empty() && record.kind != RecordKind::kStep) event.kernel = names.kernel_of(record);
  // A shape is needed only where the record may describe a new buffer.
  const bool may_be_new = record.allocation_id != 0 || record.kind == RecordKind::kTensorAllocation;
  if (record.has_shape && may_be_new) event.shape = names.shape_of(record);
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
  failures_.on_records(records);
  if (records.empty() || records.front().has_fingerprints) return replay_records(records);
  for (Record record : records) {
    record.take_fingerprints();
    replay_records({&record, 1});
  }
}

// Every record passes through this loop, so the stages up to the merger's queue are compiled as one.
[[gnu::noinline, gnu::flatten]] void LogReplay::replay_records(std::span<const Record> records) {
  for (const Record& record : records) {
    const Event event = to_event(record, names_);
    if (splitter_.lets_through(event)) {
      current_->push(event);
    } else {
      splitter_.push(event);
    }
  }
}

void LogReplay::on_notice(Notice notice) {
  // A fact has a place among the events. What any other notice changes, it must not change for those before it.
  if (!std::holds_alternative<AgentFact>(notice)) current_->catch_up();
  std::visit([this](auto& content) { take(std::move(content)); }, notice);
}

Run LogReplay::finish(const ReadResult& input) {
  splitter_.finish();
  end_run(true);
  run_.input = input;
  run_.is_picked = options_.run.has_value();
  if (capture_of_run_) run_.capture = captures_[*capture_of_run_];
  settle_failures();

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
  if (event.kind == RecordKind::kFailurePlace)
    failures_.candidates()[static_cast<size_t>(event.id)].run = run_.run_count;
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
    current_.emplace(names_, traits_, options_.steps, unobserved_, failures_.candidates(), facts_, programs_);
    return;
  }
  if (run_.run_count > 1) {
    for (BufferObserver* observer : options_.books.observers) observer->on_next_run();
  }
  current_.emplace(names_, traits_, options_.steps, options_.books, failures_.candidates(), facts_, programs_);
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
  current_->close(run_.accounts, run_.lifetimes, run_.steps, run_.agent);
}

void LogReplay::take(const Defect& defect) { add_defect(run_.warnings, defect); }

void LogReplay::take(Failure failure) {
  if (failures_.add(std::move(failure))) place_last_failure();
}

void LogReplay::take(const RaisedError& error) {
  if (failures_.add(error)) place_last_failure();
}

void LogReplay::place_last_failure() {
  const std::vector<LoggedFailure>& candidates = failures_.candidates();
  splitter_.push({.kind = RecordKind::kFailurePlace,
                  .allocator = names_.allocator(candidates.back().failure.allocator),
                  .id = std::ssize(candidates) - 1});
}

void LogReplay::take(CaptureStart start) {
  // First, so that the run which ends here keeps its own capture.
  splitter_.begin_capture();
  captures_.push_back({std::move(start)});
  failures_.begin_job();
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

// The later sources are the more exact.
void LogReplay::note_limits() {
  for (const AllocatorId allocator : run_.accounts.reported) {
    Account& account = run_.accounts.all[allocator.index];
    if (const std::optional<Bytes> told = failures_.limit_of(names_[allocator])) account.limit = told;
    if (is_whole_pool(account.regions)) account.limit = account.regions.first;
    for (const LoggedFailure& logged : run_.failures) {
      const bool is_its_own = logged.run == run_.number && logged.failure.allocator == names_[allocator];
      if (is_its_own && logged.failure.limit) account.limit = logged.failure.limit->bytes;
    }
  }
}

void LogReplay::settle_failures() {
  std::optional<int> exit_status;
  if (!captures_.empty() && captures_.back().end)
    exit_status = captures_.back().end.value_or(CaptureEnd{}).shell_status();
  FailureLog::Settled settled = failures_.settle(run_.input.trace_events > 0, exit_status);
  run_.failures = std::move(settled.failures);
  run_.shortages = std::move(settled.shortages);

  const bool was_killed = run_.capture && run_.capture->end.value_or(CaptureEnd{}).is_sigkill();
  if (!was_killed || std::ranges::count(run_.failures, run_.number, &LoggedFailure::run) > 0) return;
  LoggedFailure& kill = run_.kill.emplace();
  kill.error = RaisedError{.kind = ErrorKind::kKilled};
  kill.failure.from_text = true;
  kill.number = std::ssize(run_.failures) + 1;
  kill.run = run_.number;
  if (!run_.steps.list.empty()) kill.span = run_.steps.list.back().span;
  kill.time = run_.steps.end_time;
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

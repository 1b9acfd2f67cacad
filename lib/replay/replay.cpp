#include "replay/replay.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "replay/coverage.h"
#include "replay/failure_log.h"
#include "replay/run_splitter.h"
#include "replay/trace_merger.h"

namespace mlog {
namespace {

// The stages that are made anew for each run.
class RunReplay final : public EventSink {
 public:
  RunReplay(Names& names, const LedgerOptions& options, std::vector<LoggedFailure>& failures)
      : merger(names, *this), ledger(names, options), failures_(failures) {}

  void on_event(const Event& event) override {
    if (event.kind != EventKind::kFailure) return ledger.apply(event);
    const auto number = static_cast<size_t>(event.id);
    place_failure(number, event.allocator, ledger, failures_[number]);
  }

  TraceMerger merger;
  Ledger ledger;

 private:
  std::vector<LoggedFailure>& failures_;
};

// Records go through: interning, the run splitter, the trace merger, the ledger.
class LogReplay final : public RecordSink, RunSink {
 public:
  LogReplay(const ReplayOptions& options, std::shared_ptr<Names> names) : options_(options), names_(*names) {
    run_.names = std::move(names);
    unobserved_.observers.clear();
    begin_run();
  }

  void on_records(std::span<const Record> records) override {
    for (const Record& record : records) splitter_.push(to_event(record));
  }

  void on_notice(Notice notice) override {
    std::visit([this](auto& content) { take(std::move(content)); }, notice);
  }

  Run finish(const ReadResult& input, const std::string& name) {
    splitter_.finish();
    end_run(true);
    if (options_.run > run_.run_count) {
      throw Error("there is no run {}: {} holds {}.", *options_.run, name, count_of(run_.run_count, "run"));
    }
    run_.input = input;
    if (capture_of_run_) run_.capture = captures_[*capture_of_run_];
    assess_coverage(run_);
    assess_log();
    sort_worst_first(run_.warnings);
    return std::move(run_);
  }

 private:
  Event to_event(const Record& record) {
    // A shape is needed only where the record may describe a new buffer.
    const bool has_buffer = record.allocation_id != 0 || record.kind == RecordKind::kTensorAllocation;
    return {.kind = static_cast<EventKind>(record.kind),
            .deferred = record.deferred,
            .numbered = record.numbered,
            .first_output = record.kind == RecordKind::kTensorOutput && record.output_index == 0,
            .allocator = names_.allocator(record.allocator),
            .kernel =
                record.name.empty() || record.kind == RecordKind::kStep ? KernelId::kNone : names_.kernel(record.name),
            .shape = record.has_shape && has_buffer ? names_.shape(record.shape) : ShapeId::kNone,
            .dtype = record.dtype,
            .step_id = record.step_id,
            .id = std::max<int64_t>(record.allocation_id, 0),  // BFC answers -1 for a chunk that is not in use.
            .bytes = record.allocated_bytes > 0 ? record.allocated_bytes : record.requested_bytes,
            .requested = record.requested_bytes > 0 ? record.requested_bytes : record.allocated_bytes,
            .address = record.address,
            .time_micros = record.time_micros};
  }

  void on_event(const Event& event) override {
    if (event.kind == EventKind::kCaptureStart) {
      current_capture_ = static_cast<size_t>(event.id);
      return;
    }
    if (event.kind == EventKind::kFailure) run_.failures[static_cast<size_t>(event.id)].run = run_.run_count;
    current_->merger.push(event);
  }

  void on_next_run() override {
    end_run(false);
    ++run_.run_count;
    begin_run();
  }

  // Every run is replayed, since `oom` names the buffers behind the failures of all.
  void begin_run() {
    const bool wanted = options_.run.value_or(run_.run_count) == run_.run_count;
    if (wanted && run_.run_count > 1) {
      for (BufferObserver* observer : options_.ledger.observers) observer->on_next_run();
    }
    current_.emplace(names_, wanted ? options_.ledger : unobserved_, run_.failures);
  }

  void end_run(bool last) {
    current_->merger.finish();
    if (options_.run ? *options_.run != run_.run_count : !last) return;
    run_.number = run_.run_count;
    capture_of_run_ = current_capture_;
    if (const int64_t count = current_->ledger.overflowing_sizes()) {
      take(Defect{DefectKind::kInvalidSizes, count, count_of(count, "record") + " skipped because the sizes overflow"});
    }
    current_->ledger.close(run_);
  }

  void take(const Defect& defect) { add_defect(run_.warnings, defect); }

  void take(Failure failure) {
    const Event event{
        .kind = EventKind::kFailure, .allocator = names_.allocator(failure.allocator), .id = std::ssize(run_.failures)};
    run_.failures.push_back({std::move(failure)});
    splitter_.push(event);
  }

  // Without a dump, the error is all that is known of a failure.
  void take(FailedTensor tensor) {
    if (attach_to_failure(tensor, run_.failures)) return;
    Failure failure;
    failure.allocator = tensor.allocator;
    failure.process = tensor.process;
    failure.line = tensor.line;
    failure.from_text = true;
    take(std::move(failure));
    run_.failures.back().tensor = std::move(tensor);
  }

  void take(const HarmlessWarning& /*warning*/) { ++run_.harmless_warnings; }
  void take(const UnknownRecord& /*record*/) { ++unknown_records_; }

  void take(CaptureStart start) {
    captures_.push_back({std::move(start), std::nullopt});
    splitter_.push({.kind = EventKind::kCaptureStart, .id = std::ssize(captures_) - 1});
  }

  void take(CaptureEnd end) {
    if (!captures_.empty()) captures_.back().end = end;
  }

  void assess_log() {
    if (unknown_records_ > 0) {
      take(Defect{DefectKind::kUnknownRecords, unknown_records_,
                  count_of(unknown_records_, "record") + " of an unknown kind skipped"});
    }
    if (run_.capture && !run_.truncated() && (!run_.capture->end || run_.capture->end->signal != 0)) {
      const std::string cause = run_.capture->end ? fmt::format("signal {} killed the job", run_.capture->end->signal)
                                                  : "the recording stops without its end record";
      const int64_t records = run_.input.memory_records + run_.input.trace_events;
      take(Defect{DefectKind::kTruncated, 1, fmt::format("{} after {}", cause, count_of(records, "record"))});
    }
    if (has(run_.warnings, Anomaly::kMultipleProcesses)) return;
    int64_t collisions = 0;
    for (const Account& account : run_.accounts) collisions += account.ids.collisions;
    if (splitter_.sees_several_processes(collisions)) {
      take(Defect{DefectKind::kMultipleProcesses, 1,
                  "the allocation ids come from more than one counter, as when several processes write to one log"});
    } else if (run_.run_count > 1 && !options_.run) {
      run_.warnings.push_back({Anomaly::kMultipleRuns, run_.run_count,
                               fmt::format("the log holds {} runs, one after another", run_.run_count)});
    }
  }

  const ReplayOptions& options_;
  LedgerOptions unobserved_ = options_.ledger;
  Names& names_;
  Run run_;
  RunSplitter splitter_{*this};
  std::optional<RunReplay> current_;
  std::vector<Capture> captures_;
  std::optional<size_t> current_capture_;
  std::optional<size_t> capture_of_run_;
  int64_t unknown_records_ = 0;
};

}  // namespace

Run replay(std::unique_ptr<ByteSource> source, const std::string& name, const ReplayOptions& options,
           std::shared_ptr<Names> names) {
  LogReplay log(options, std::move(names));
  const ReadResult input = read_log(std::move(source), name, options.read, log);
  return log.finish(input, name);
}

}  // namespace mlog

#include "replay/replay.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "formats/read_log.h"
#include "memlog.pb.h"
#include "replay/events/run_replay.h"
#include "replay/fold/fold_format.h"
#include "replay/warnings.h"
#include "tf/bfc.h"

namespace mlog {

// Has the records of one process split into runs, and gives each run a RunReplay. Like that, it is a plain value.
class ProcessReplay {
 public:
  ProcessReplay(ReplayOptions options, std::shared_ptr<Names> names, std::shared_ptr<TraitsByKernel> traits)
      : options_(std::move(options)), names_(*names), traits_(std::move(traits)), state_{XlaJoin(names_)} {
    run_.names = std::move(names);
    begin_run();
  }

  void on_records(std::span<const Record> records) {
    state_.failures.on_records(records);
    while (!records.empty()) {
      for (std::span<const Event> events = event_maker_.take(records, names_); !events.empty(); replay_settled()) {
        events = current_->replay(events, splitter_, state_);
      }
    }
  }

  void on_notice(Notice notice) {
    // A fact has a place among the events. What any other notice changes, it must not change for those before it.
    if (!std::holds_alternative<AgentFact>(notice)) current_->catch_up(state_);
    std::visit([this](auto& content) { take(std::move(content)); }, notice);
  }

  void stop_observing() {
    options_.books.observers.clear();
    current_->stop_observing();
    options_.books.watcher = nullptr;
    current_->stop_watching();
  }

  Run finish(const ReadResult& input) && {
    splitter_.finish();
    replay_settled();
    end_run(true);
    run_.input = input;
    run_.input.memory_records = state_.records_in(RecordFamily::kMemory);
    run_.input.trace_events = state_.records_in(RecordFamily::kTrace);
    run_.is_picked = options_.run.has_value();
    if (capture_of_run_) run_.capture = captures_[*capture_of_run_];
    if (fold_reader_.waits()) add_to_defects(run_.warnings, {Anomaly::kDamagedRecords, 1, seen::DamagedFold{}});
    settle_failures();

    assess_coverage(run_);
    note_limits();
    assess_markers(run_.steps, run_.warnings);
    if (unknown_records_ > 0) {
      add_to_defects(run_.warnings, {Anomaly::kUnknownRecords, unknown_records_, seen::UnknownKinds{unknown_records_}});
    }
    if (run_.capture) warn_if_unfinished(run_.warnings, *run_.capture, run_.input.all_records());
    assess_writers();
    sort_worst_first(run_.warnings);
    return std::move(run_);
  }

 private:
  void replay_settled() {
    for (const Event& event : splitter_.take_settled()) {
      if (event.begins_run) go_to_next_run();
      if (event.kind == RecordKind::kFailurePlace) {
        state_.failures.candidates()[static_cast<size_t>(event.id)].run = run_.run_count;
      }
      current_->push(event, state_);
    }
  }

  void place(const Event& event) {
    splitter_.push(event);
    replay_settled();
  }

  // Another program begins here, so whatever came before is another run.
  void begin_program() {
    splitter_.finish();
    replay_settled();
    if (splitter_.end_run()) go_to_next_run();
  }

  void go_to_next_run() {
    end_run(false);
    ++run_.run_count;
    begin_run();
  }

  // Every run is replayed, since `oom` names the buffers behind the failures of all.
  void begin_run() {
    current_.emplace(names_, *traits_, options_);
    if (options_.books.watcher != nullptr) options_.books.watcher->on_run_begin(*current_);
    if (options_.run && *options_.run != run_.run_count) {
      current_->stop_observing();
    } else if (run_.run_count > 1) {
      for (BufferObserver* observer : options_.books.observers) observer->on_next_run();
    }
  }

  void end_run(bool is_last) {
    current_->flush(state_);
    if (options_.books.watcher != nullptr) return options_.books.watcher->on_run_end(*current_);
    const bool is_wanted = options_.run == run_.run_count || (!options_.run && is_last);
    if (!is_wanted) return;
    run_.number = run_.run_count;
    if (!captures_.empty()) capture_of_run_ = captures_.size() - 1;
    if (const int64_t count = current_->overflowing_sizes()) {
      add_to_defects(run_.warnings, {Anomaly::kInvalidSizes, count, seen::OverflowingSizes{count}});
    }
    std::move(*current_).finish(run_);
  }

  void take(const Defect& defect) { add_defect(run_.warnings, defect); }
  void take(const MemoryWarning& warning) { state_.failures.add(warning); }
  void take(const AllocatorLimit& limit) { state_.failures.add(limit); }
  void take(const UnknownRecord& /*record*/) { ++unknown_records_; }
  void take(ProcessSwitch /*next*/) {}
  void take(XlaPlan plan) { state_.programs.add(std::move(plan)); }

  void take(Failure failure) {
    if (state_.failures.add(std::move(failure))) place_last_failure();
    state_.failures.check_size();
  }

  void take(const RaisedError& error) {
    if (state_.failures.add(error)) place_last_failure();
    state_.failures.check_size();
  }

  void take(CaptureStart start) {
    // First, so that the run which ends here keeps its own capture.
    begin_program();
    captures_.push_back({std::move(start)});
    state_.failures.begin_job();
  }

  void take(CaptureEnd end) {
    if (!captures_.empty()) captures_.back().end = end;
    if (const std::optional<RaisedError> error = state_.failures.error_in(end)) take(*error);
  }

  void take_left_out(const ::memlog::LeftOut& left_out) {
    if (left_out.begins_run()) begin_program();
    const RecordCounts counts = counts_in(left_out);
    state_.records_in(RecordFamily::kMemory) += counts.memory_records;
    state_.records_in(RecordFamily::kTrace) += counts.trace_events;
    state_.failures.on_records(counts);
  }

  void take_fold(AgentFact part) {
    splitter_.finish();
    replay_settled();
    splitter_.note_fold();
    current_->flush(state_);
    if (options_.books.watcher != nullptr) options_.books.watcher->before(part.message->time_micros(), *current_);
    if (!fold_reader_.add(std::move(part))) return;
    if (std::optional<Fold> fold = fold_reader_.take(names_)) {
      current_->restore(std::move(*fold), state_.programs);
    } else {
      add_to_defects(run_.warnings, {Anomaly::kDamagedRecords, 1, seen::DamagedFold{}});
    }
  }

  void take(AgentFact fact) {
    if (fact.message->has_left_out()) return take_left_out(fact.message->left_out());
    if (fact.message->has_fold()) return take_fold(std::move(fact));
    // The recorder says this, also of a process without the agent's other facts.
    if (fact.message->has_process_end()) {
      ProcessEnd& end = run_.process_end.emplace();
      if (!fact.message->process_end().killed()) end.exit_code = fact.message->process_end().exit_code();
      end.by_sigkill = fact.message->process_end().by_sigkill();
      return;
    }
    // At a second start, the process has put another program in its place.
    if (fact.message->has_agent_start() && std::exchange(agent_has_started_, true)) begin_program();
    if (fact.message->has_hook_failure()) {
      const ::memlog::HookFailure& failure = fact.message->hook_failure();
      add_to_defects(run_.warnings, {Anomaly::kAgentFailed, 1, seen::HookOff{failure.hook(), failure.error()}});
    }
    const int64_t stamp = fact.message->time_micros();
    state_.facts.push_back(std::move(fact));
    place({.kind = RecordKind::kFactPlace, .time_micros = stamp});
  }

  void place_last_failure() {
    const std::vector<LoggedFailure>& candidates = state_.failures.candidates();
    place({.kind = RecordKind::kFailurePlace,
           .allocator = names_.allocator(candidates.back().failure.allocator),
           .id = std::ssize(candidates) - 1});
  }

  // The later sources are the more exact.
  void note_limits() {
    for (const AllocatorId allocator : run_.accounts.reported) {
      Account& account = run_.accounts.all[allocator.index];
      if (const std::optional<Bytes> told = state_.failures.limit_of(names_[allocator])) account.limit = told;
      if (is_whole_pool(account.regions)) account.limit = account.regions.first;
      for (const LoggedFailure& logged : run_.failures) {
        const bool is_its_own = logged.run == run_.number && logged.failure.allocator == names_[allocator];
        if (is_its_own && logged.failure.limit) account.limit = logged.failure.limit->bytes;
      }
    }
  }

  void settle_failures() {
    std::optional<int> exit_status;
    if (!captures_.empty() && captures_.back().end)
      exit_status = captures_.back().end.value_or(CaptureEnd{}).shell_status();
    FailureLog::Settled settled = state_.failures.settle(run_.input.trace_events > 0, exit_status);
    run_.failures = std::move(settled.failures);
    run_.shortages = std::move(settled.shortages);

    const ProcessEnd own = run_.process_end.value_or(ProcessEnd{});
    const bool was_killed = own.by_sigkill || (run_.capture && run_.capture->end.value_or(CaptureEnd{}).is_sigkill());
    if (!was_killed || own.exit_code) run_.agent.last_rise.reset();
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
  void assess_writers() {
    if (has_warning(run_.warnings, Anomaly::kMultipleProcesses)) return;
    int64_t collisions = 0;
    for (const Account& account : run_.accounts.all) collisions += account.ids.collisions;
    if (splitter_.sees_several_processes(collisions)) {
      run_.warnings.push_back({Anomaly::kMultipleProcesses, 1, seen::SeveralCounters{}});
    } else if (run_.run_count > 1 && !options_.run) {
      run_.warnings.push_back({Anomaly::kMultipleRuns, run_.run_count});
    }
  }

  ReplayOptions options_;
  Names& names_;
  std::shared_ptr<TraitsByKernel> traits_;  // The stages refer to it, and so do their copies.
  ProcessState state_;
  EventMaker event_maker_;
  RunSplitter splitter_;
  FoldReader fold_reader_;
  std::optional<RunReplay> current_;
  Run run_;
  bool agent_has_started_ = false;
  std::vector<Capture> captures_;
  std::optional<size_t> capture_of_run_;
  int64_t unknown_records_ = 0;
};

Replay::Replay(ReplayOptions options, std::shared_ptr<Names> names, BooksForProcess books_for)
    : options_(std::move(options)),
      names_(std::move(names)),
      traits_(std::make_shared<TraitsByKernel>(*names_)),
      books_for_(std::move(books_for)) {
  switch_to(1);
}

Replay::~Replay() = default;

void Replay::on_records(std::span<const Record> records) {
  if (processes_[current_]) processes_[current_]->on_records(records);
}

void Replay::on_notice(Notice notice) {
  // A recording has its start, its end and a few defects.
  constexpr size_t kMostSharedNotices = 64;
  if (const auto* next = std::get_if<ProcessSwitch>(&notice)) return switch_to(next->process);
  const bool is_start = std::holds_alternative<CaptureStart>(notice);
  if (!is_start && !std::holds_alternative<CaptureEnd>(notice) && !std::holds_alternative<Defect>(notice)) {
    if (processes_[current_]) processes_[current_]->on_notice(std::move(notice));
    return;
  }
  if (is_start) {
    about_the_recording_.clear();
    switch_to(1);
  }
  for (const std::unique_ptr<ProcessReplay>& process : processes_) {
    if (process) process->on_notice(notice);
  }
  if (about_the_recording_.size() < kMostSharedNotices) about_the_recording_.push_back(std::move(notice));
}

// Nothing for a process that is of no interest.
std::optional<ReplayOptions> Replay::options_for(int64_t process) const {
  ReplayOptions own = options_;
  if (books_for_) {
    own.books = books_for_(process);
  } else if (options_.process) {
    if (process != *options_.process) return std::nullopt;
  } else if (options_.run && process > 1) {
    // Programs that ran one after another are processes in a recording, and --run picks among those too.
    if (process != *options_.run) return std::nullopt;
    own.run.reset();
  }
  return own;
}

int64_t Replay::process_meant(int64_t number, int64_t seen) {
  // Each costs memory before it has a single record. Any beyond share the last one's replay, which warns of a blend.
  constexpr int64_t kMostProcesses = 1024;
  // A recording numbers its processes without gaps.
  return std::clamp<int64_t>(number, 1, std::min(seen + 1, kMostProcesses));
}

void Replay::switch_to(int64_t number) {
  number = process_meant(number, process_count());
  current_ = static_cast<size_t>(number - 1);
  if (number <= process_count()) return;
  processes_.emplace_back();
  std::optional<ReplayOptions> options = options_for(number);
  if (!options) return;
  if (!books_for_ && number > 1) {
    for (std::unique_ptr<ProcessReplay>& earlier : processes_) earlier.reset();
    for (BufferObserver* observer : options->books.observers) observer->on_next_run();
  }
  processes_.back() = std::make_unique<ProcessReplay>(std::move(*options), names_, traits_);
  for (const Notice& notice : about_the_recording_) processes_.back()->on_notice(notice);
}

Run Replay::finish_process(ProcessReplay&& process, size_t index, const ReadResult& input) const {
  Run run = std::move(process).finish(input);
  run.process = static_cast<int64_t>(index) + 1;
  run.process_count = process_count();
  if (run.process_count > 1 && !books_for_ && !options_.process && !options_.run) {
    run.warnings.insert(run.warnings.begin(), {Anomaly::kOtherProcesses, run.process_count});
  }
  return run;
}

std::vector<Run> Replay::finish(const ReadResult& input) && {
  std::vector<Run> runs;
  runs.reserve(processes_.size());  // Growing would copy them.
  for (size_t i = 0; i < processes_.size(); ++i) {
    if (processes_[i]) runs.push_back(finish_process(std::move(*processes_[i]), i, input));
  }
  return runs;
}

std::vector<Run> Replay::snapshot(const ReadResult& input) const {
  std::vector<Run> runs;
  runs.reserve(processes_.size());
  for (size_t i = 0; i < processes_.size(); ++i) {
    if (!processes_[i]) continue;
    ProcessReplay copy = *processes_[i];
    copy.stop_observing();
    runs.push_back(finish_process(std::move(copy), i, input));
  }
  return runs;
}

Run replay(std::unique_ptr<ByteSource> source, const std::string& name, const ReplayOptions& options,
           std::shared_ptr<Names> names) {
  Replay replay(options, std::move(names));
  const ReadResult input = read_log(std::move(source), name, options.read, replay);
  Run none;
  none.process_count = replay.process_count();
  std::vector<Run> runs = std::move(replay).finish(input);
  return std::move(runs.empty() ? none : runs.back());
}

std::vector<Run> replay_processes(std::unique_ptr<ByteSource> source, const std::string& name,
                                  const ReplayOptions& options, const std::shared_ptr<Names>& names,
                                  const BooksForProcess& books_for) {
  Replay replay(options, names, books_for);
  const ReadResult input = read_log(std::move(source), name, options.read, replay);
  return std::move(replay).finish(input);
}

}  // namespace mlog

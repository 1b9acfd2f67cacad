#include "session/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "answer/labels.h"
#include "answer/warning_words.h"
#include "base/error.h"
#include "base/text.h"
#include "formats/read_log.h"
#include "formats/stream/overview_record.h"
#include "replay/replay.h"
#include "replay/warnings.h"

namespace mlog {
namespace {

std::unique_ptr<ByteSource> begin_pass(const Log& log) {
  return log.input.open(log.begin_progress ? log.begin_progress() : Input::Progress{});
}

// Whether the question would make the same of a fold as of the records behind it.
bool overview_will_do(const LogOptions& options, const Question& question) {
  const ReadOptions& read = options.read;
  const bool reads_otherwise = read.reader != nullptr || read.lines || read.timestamps;
  const bool replays_otherwise = options.steps.step_kernel || options.steps.keep_all_calls || question.filters.kernel;
  return !reads_otherwise && !replays_otherwise && !question.rereads() &&
         !(question.observer && question.observer_needs_events);
}

ReplayOptions replay_options(const LogOptions& options, BookOptions books) {
  return {options.read, options.steps, std::move(books), options.run, options.process};
}

void refuse_unusable(const Log& log, const ReadResult& result, const Warnings& warnings, Needs needs) {
  const bool will_do = needs == Needs::kAnyLog && result.is_log;
  if (!will_do && result.empty()) throw Error("{}", result.explanation_if_empty);
  if (needs == Needs::kRecords && !result.shows_memory()) {
    throw Error(
        "{} has messages about running short of memory, but no memory records. Run `memlog oom {}`, or record "
        "the job with `memlog record -- python train.py`.",
        log.input.name(), shell_word(log.path));
  }
  const Warning* damage = find_lost_input(warnings);
  if (log.options.strict && damage != nullptr) {
    throw Error("{}: {}. Leave out --strict to use the rest.", log.input.name(), warning_detail(*damage));
  }
}

void refuse_missing_run(const Log& log, const Run& run) {
  const LogOptions& options = log.options;
  if (options.process > run.process_count) {
    throw Error("there is no process {}: {} holds {}.", options.process.value_or(0), log.input.name(),
                run.process_count);
  }
  const bool picked_a_process = !options.process && run.process > 1;
  if (options.run > run.run_count && !picked_a_process) {
    throw Error("there is no run {}: {} holds {}.", options.run.value_or(0), log.input.name(),
                count_of(run.run_count, "run"));
  }
}

std::string pattern_argument(std::string_view option, const std::optional<Pattern>& pattern) {
  if (!pattern) return "";
  return fmt::format(" {} {}", option, shell_word(pattern->expression()));
}

}  // namespace

// Follows one process through the first pass, and then hands what it has to that process's session.
class Session::FirstPass final : public BufferObserver {
 public:
  FirstPass(const LogPtr& log, const Question& question)
      : log_(log), filters_(question.filters), kernels_(filters_.kernel, *log->names) {
    books_.counted_kernels = filters_.kernel;
    if (question.reads_again && filters_.kernel) books_.observers.push_back(this);
    if (!question.observer || question.has_second_pass()) return;
    observer_ = question.observer(*log->names, nullptr);
    books_.observers.push_back(observer_.get());
  }

  // A session for each process, or for the one that the options pick, or else for the last.
  static std::vector<SessionPtr> read(const LogPtr& log, const Question& question, bool each_process) {
    if (question.rereads()) log->input.allow_rereading();
    const auto overview = overview_will_do(log->options, question) ? find_overview(log->input) : std::nullopt;
    std::unique_ptr<ByteSource> source = overview ? std::make_unique<MemorySource>(*overview) : begin_pass(*log);
    std::deque<FirstPass> passes;
    const auto next_books = [&](int64_t /*process*/) { return passes.emplace_back(log, question).books_; };
    const std::string& name = log->input.name();
    std::vector<Run> runs;
    if (each_process && !log->options.process && !log->options.run) {
      runs = replay_processes(std::move(source), name, replay_options(log->options, {}), log->names, next_books);
    } else {
      runs.push_back(replay(std::move(source), name, replay_options(log->options, next_books(1)), log->names));
      refuse_missing_run(*log, runs.front());
    }
    std::vector<SessionPtr> sessions;
    sessions.reserve(runs.size());
    for (Run& run : runs) sessions.push_back(passes[sessions.size()].finish(std::move(run)));
    return sessions;
  }

  // A second pass meets an allocation before the buffer has its last name. So this one notes the buffers that a new
  // name takes into --kernel, or out of it.
  void on_amend(const Buffer& before, const Buffer& after, const Moment& /*moment*/) override {
    note_renaming(before, kernels_.matches(after));
  }
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) override {
    note_renaming(buffer, kernels_.matches(buffer.kernel, name));
  }
  void on_next_run() override { renamed_.clear(); }

 private:
  void note_renaming(const Buffer& before, bool matches_now) {
    if (kernels_.matches(before) != matches_now) renamed_[before.born] = matches_now;
  }

  SessionPtr finish(Run run) {
    auto session = std::make_unique<Session>(std::move(run), filters_, log_);
    session->observer_ = std::move(observer_);
    session->renamed_ = std::move(renamed_);
    return session;
  }

  LogPtr log_;
  Filters filters_;
  KernelFilter kernels_;
  RenamedBuffers renamed_;
  std::unique_ptr<BufferObserver> observer_;
  BookOptions books_;
};

SessionPtr Session::open(const LogPtr& log, const Question& question) {
  return settle(std::move(FirstPass::read(log, question, false).front()), question);
}

std::vector<SessionPtr> Session::open_each_process(const LogPtr& log, const Question& question) {
  std::vector<SessionPtr> sessions = FirstPass::read(log, question, true);
  for (SessionPtr& session : sessions) session = settle(std::move(session), question);
  return sessions;
}

SessionPtr Session::open_process_with_most(const LogPtr& log, const Question& question,
                                           const std::function<Bytes(const Session&)>& measure) {
  std::vector<SessionPtr> sessions = FirstPass::read(log, question, true);
  if (sessions.size() == 1) return settle(std::move(sessions.front()), question);
  SessionPtr& most =
      *std::max_element(sessions.rbegin(), sessions.rend(),
                        [&](const SessionPtr& a, const SessionPtr& b) { return measure(*a) < measure(*b); });
  Run& run = most->run_;
  run.warnings.insert(run.warnings.begin(), {Anomaly::kOtherProcesses, run.process_count});
  most->findings_.clear();  // They were made without that warning.
  return settle(std::move(most), question);
}

std::vector<SessionPtr> Session::open_replayed(const LogPtr& log, std::vector<Run> runs, int64_t process_count) {
  if (runs.empty()) runs.emplace_back().process_count = process_count;
  std::vector<SessionPtr> sessions;
  for (Run& run : runs) {
    refuse_missing_run(*log, run);
    sessions.push_back(
        settle(std::make_unique<Session>(std::move(run), Filters{}, log), {.needs = Needs::kRecordsOrFailures}));
  }
  return sessions;
}

// Sees that the run will do for the question, and makes the second pass if that needs one.
SessionPtr Session::settle(SessionPtr whole, const Question& question) {
  Run& run = whole->run_;
  const Log& log = *whole->log_;
  refuse_unusable(log, run.input, run.warnings, question.has_second_pass() ? Needs::kRecords : question.needs);
  if (const std::optional<Pattern>& kernel = log.options.steps.step_kernel; kernel && run.steps.list.empty()) {
    throw Error("no call runs a kernel that matches '{}'. `memlog kernels` lists them.", kernel->expression());
  }
  if (log.options.read.step_marker && !run.input.has_lines && run.steps.source != StepSource::kMarkers) {
    run.warnings.push_back({Anomaly::kUnmatchedStepMarker, 1, seen::NoLines{}});
  }

  if (question.has_second_pass()) {
    const Selection steps(run, question.filters.of_time());
    if (question.observer || question.reads_again) steps.need_totals();
    return whole->with_peaks_in(steps, question.observer ? question.observer(*run.names, &steps) : nullptr);
  }
  const TimeWindow window = window_after_warm_up(run.steps, question.warm_up);
  const auto peaks_later = [&](AllocatorId id) {
    return window.contains(run.accounts[id].peak.time) && window.contains(run.accounts[id].repeatable.requested.time);
  };
  if (question.warm_up >= static_cast<size_t>(run.steps.count()) ||
      std::ranges::all_of(run.accounts.reported, peaks_later))
    return whole;
  SessionPtr warm = whole->with_peaks_in(TimeWindows{window}, nullptr);
  const Step& first = run.steps.list[run.steps.index_of(static_cast<int64_t>(question.warm_up))];
  if (std::cmp_equal(first.ordinal, question.warm_up)) return warm;
  // The warm-up ends within a folded run of steps. That does not matter if a later step peaks as high.
  const int64_t end = first.ordinal + first.count;
  SessionPtr later =
      whole->with_peaks_in(TimeWindows{window_after_warm_up(run.steps, static_cast<size_t>(end))}, nullptr);
  for (const AllocatorId id : run.accounts.reported) {
    if (later->run().accounts[id].peak.bytes != warm->run().accounts[id].peak.bytes) {
      throw Error(
          "the recording is folded, and does not show whether the peak of steps {}..{} came after the warm-up. Give "
          "--warmup {} or {}.",
          first.number, first.last_number(), first.ordinal, end);
    }
  }
  return later;
}

Session::Session(Run run, Filters filters, LogPtr log)
    : run_(std::move(run)), filters_(std::move(filters)), log_(std::move(log)), name_(log_ ? log_->input.name() : "") {}

const Selection& Session::selection() const {
  if (!selection_) selection_.emplace(run_, filters_, renamed_);
  return *selection_;
}

Warnings Session::warnings() const {
  Warnings relevant = run_.warnings;
  std::erase_if(relevant, [&](const Warning& warning) { return !warning.concerns(selection().only_allocator()); });
  return relevant;
}

Run Session::replay_again(std::vector<BufferObserver*> observers, TimeWindows peak_windows) const {
  ReplayOptions options =
      replay_options(log_->options, {std::move(peak_windows), filters_.kernel, std::move(observers)});
  // Named outright, the run is the only one that the observers see.
  options.run = run_.number;
  options.process = run_.process;
  Run again = replay(begin_pass(*log_), log_->input.name(), options, log_->names);
  again.warnings = run_.warnings;
  again.is_picked = run_.is_picked;
  return again;
}

SessionPtr Session::with_peaks_in(const Filters& part) const {
  return with_peaks_in(Selection(run_, part.of_time()), nullptr);
}

SessionPtr Session::with_peaks_in(const Selection& steps, std::unique_ptr<BufferObserver> observer) const {
  steps.need_each_step();
  SessionPtr session = with_peaks_in(steps.windows(), std::move(observer));
  if (!run_.steps.folded.empty() && !session->selection().allocators().empty())
    steps.need_buffers_at(session->run_.accounts[session->selection().allocators().front()].peak);
  return session;
}

SessionPtr Session::with_peaks_in(TimeWindows windows, std::unique_ptr<BufferObserver> observer) const {
  std::vector<BufferObserver*> observers;
  if (observer) observers.push_back(observer.get());
  auto session = std::make_unique<Session>(replay_again(observers, std::move(windows)), filters_, log_);
  session->observer_ = std::move(observer);
  session->renamed_ = renamed_;
  return session;
}

std::string Session::title() const {
  if (run_.process_count == 1) return name_;
  return fmt::format("process {} of {}", run_.process, name_);
}

std::optional<int64_t> Session::process() const {
  if (run_.process_count == 1 && !run_.agent.has_agent) return std::nullopt;
  return run_.process;
}

std::string Session::command(std::string_view verb, std::string_view options) const {
  std::string text = fmt::format("memlog {} {}", verb, path_in_command(log_ ? log_->path : "-"));
  if (log_) {
    text += pattern_argument("--step-marker", log_->options.read.step_marker);
    text += pattern_argument("--lines", log_->options.read.lines);
    text += pattern_argument("--step-kernel", log_->options.steps.step_kernel);
  }
  if (run_.process_count > 1) text += fmt::format(" --process {}", run_.process);
  if (run_.is_picked) text += fmt::format(" --run {}", run_.number);
  if (!options.empty()) text.append(" ").append(options);
  return text;
}

std::vector<const Session*> sessions_in(std::span<const SessionPtr> opened) {
  std::vector<const Session*> sessions;
  sessions.reserve(opened.size());
  for (const SessionPtr& session : opened) sessions.push_back(session.get());
  return sessions;
}

Warnings copy_records(Log& log, RecordSink& sink) {
  DefectWatch watch(sink);
  const ReadResult result = read_log(begin_pass(log), log.input.name(), log.options.read, watch);
  refuse_unusable(log, result, watch.warnings(), Needs::kRecordsOrFailures);
  return watch.warnings();
}

}  // namespace mlog

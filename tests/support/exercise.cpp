#include "support/exercise.h"

#include <sys/mman.h>

#include <array>
#include <stdexcept>

#include "base/error.h"
#include "base/text.h"
#include "check/words.h"
#include "diff/diff.h"
#include "export/export.h"
#include "fold/fold_log.h"
#include "fold/overview.h"
#include "forecast/forecast.h"
#include "forecast/words.h"
#include "formats/read_log.h"
#include "formats/stream/overview_record.h"
#include "formats/stream/record_writer.h"
#include "kernels/kernels.h"
#include "leaks/words.h"
#include "oom/words.h"
#include "peak/words.h"
#include "replay/replay.h"
#include "report/report.h"
#include "report/samples.h"
#include "session/session.h"
#include "steps/steps.h"
#include "summary/summary.h"
#include "timeline/timeline.h"
#include "watch/watch.h"

namespace mlog {
namespace {

void require(bool condition, const char* claim) {
  if (!condition) throw std::logic_error(claim);
}

// Whatever the buffers are grouped by, they are the same buffers.
void check_sums(const Session& session, const Session& regrouped) {
  const Run& run = session.run();
  for (const AllocatorId allocator : run.accounts.reported) {
    const Account& account = run.accounts[allocator];
    const Composition& composition = peak_composition_of(session, allocator);
    Bytes in_buffers = 0;
    for (const Buffer* buffer : composition.buffers) in_buffers += buffer->bytes;
    require(in_buffers == account.peak.bytes, "the buffers add up to the peak");
    require(composition.bytes.total() == account.peak.bytes, "the roles add up to the peak");
    const auto sum = [&](const Session& grouped, Bytes KernelRow::*figure) {
      Bytes bytes = 0;
      for (const KernelRow& row : *totals_of(grouped)) {
        if (row.allocator == allocator) bytes += row.*figure;
      }
      return bytes;
    };
    require(sum(session, &KernelRow::at_peak) == account.peak.bytes, "the kernels' shares add up to the peak");
    for (const auto figure : {&KernelRow::at_peak, &KernelRow::allocated, &KernelRow::allocations}) {
      require(sum(session, figure) == sum(regrouped, figure), "all groupings add up to the same totals");
    }
    for (const SpanFigures& step : figures_by_step(run.steps, account)) {
      require(step.start >= 0 && step.start <= step.peak && step.peak <= account.peak.bytes,
              "a step peaks between its start and the run's peak");
    }
  }
}

void check_samples(const std::vector<SampledAllocator>& allocators) {
  for (const SampledAllocator& sampled : allocators) {
    for (const SampledWindow& window : sampled.windows) {
      const LevelSample& highest = window.samples[highest_sample(window.samples)];
      Bytes live = 0;
      for (const Buffer& buffer : sampled.buffers) {
        if (buffer.live_at(highest.time)) live += buffer.bytes;
      }
      require(live == highest.bytes, "the sampled buffers add up to each window's peak");
    }
  }
}

void exercise_watch(const Run& run, WindowSize window) {
  Update update;
  update.sessions.push_back(std::make_unique<Session>(run));
  require(!contains(watch_line(update) + watch_json(update), "\n"), "an update is one line");
  const std::vector<Paragraph> lines = lay_out(watch_view(update), window);
  require(lines.size() <= window.rows, "the screen is no higher than its window");
  for (const Paragraph& line : lines) require(display_width(line.text) <= window.columns, "nor is it wider");
}

void write_answers(const Session& session, OutputFormat format, Output& nowhere) {
  const auto write = [&](const Answer& answer) { write_document(to_document(answer), format, {60, true}, nowhere); };
  write(summary_answer(std::array{&session}, {}));
  write(steps_answer(session, {}, false));
  write(steps_answer(session, {}, true));
  write(kernels_answer(session, GroupBy::kKernel, {"peak", 3}));
  write(leaks_answer(session, {}, format == OutputFormat::kJson));
  write(peak_answer(session, {}, false));
  write(leak_forecast_answer(session, {.limit = kMiB}));
  const std::vector<Diagnosis>& failures = failures_of(session);
  write(oom_answer(session, failures, {}));
  if (!failures.empty()) write(chunks_answer(session, failures.back(), {}));
  const DiffSide side{std::make_unique<Session>(session.run())};
  write(diff_answer(side, side, false, {}, {}));
  Budget budget;
  budget.max_peaks = {{std::nullopt, kKiB}};
  budget.no_leaks = true;
  budget.max_rss = 1000 * kMiB;
  budget.max_rss_growth = kKiB;
  const FileCheck check = check_session(session, budget);
  write(check_answer({&check, 1}));
  write_junit({&check, 1}, nowhere);
}

// A run is all that there is, so it stands for both sizes, and its buffers are scaled in both ways.
void exercise_batch_forecast(const Session& session) {
  const Run& run = session.run();
  if (run.accounts.reported.empty()) return;
  AllocationLog allocations;
  session.replay_again({&allocations});
  const MeasuredRun small{
      *run.names, run.steps, run.agent, role_judge_of(session), allocations.buffers_on(run.accounts.reported.front()),
      8};
  MeasuredRun large = small;
  large.batch = 16;
  std::vector<SizeMatch> matches = match_sizes(small.sizes(), large.sizes(), {small.batch, large.batch});
  require(find_mismatch(small, large, matches).has_value(), "a run does not pass for one at twice its batch size");
  for (size_t i = 0; i < matches.size(); i += 2)
    matches[i].scaling = proportional_size(large.buffers[i].requested, {8, 16});
  const PeakForecast peak = forecast_peak(BatchModel(small, large, matches), 64, {.grows = true, .limit = kMiB});
  require(peak.low <= peak.peak && peak.peak <= peak.high, "a forecast lies in its range");
}

void exercise_folding(Log& log, const Session& session) {
  const Run folded = replay_bytes(fold_log(log, {4 * kKiB}).bytes);
  require(folded.input.all_records() == session.run().input.all_records(), "a fold counts what it leaves out");
}

void exercise_overview(Log& log) {
  std::string stream;
  Output output(&stream, Compression::kNone);
  copy_records(log, *make_record_writer(StreamFormat::kDelimited, output));
  output.commit();
  const std::optional<std::string> record = make_overview(log_in_memory(stream)->input);
  if (!record) return;
  const Run whole = replay_bytes(stream);
  const Run brief = replay_bytes(find_overview(log_in_memory(stream + *record)->input).value());
  const auto peak = [](const Run& run) {
    return run.accounts.reported.empty() ? 0 : run.accounts[run.accounts.reported.front()].peak.bytes;
  };
  require(brief.input.all_records() == whole.input.all_records() && brief.steps.count() == whole.steps.count() &&
              peak(brief) == peak(whole),
          "an overview comes to what the records do");
}

}  // namespace

Run replay_bytes(std::string_view bytes, const ReplayOptions& options) {
  return replay(std::make_unique<MemorySource>(bytes), "log", options, std::make_shared<Names>());
}

LogPtr log_in_memory(std::string_view bytes, const ReadOptions& options) {
  const FileDescriptor file(::memfd_create("log", MFD_CLOEXEC));
  write_fully(file.get(), bytes);
  return std::make_shared<Log>(Log{"/proc/self/fd/" + std::to_string(file.get()), {options}});
}

std::optional<Run> exercise(std::string_view bytes, const ReadOptions& options, Folds folds) {
  const LogPtr log = log_in_memory(bytes, options);
  SessionPtr session;
  try {
    session = Session::open(log, question_with_totals({}, {}, Needs::kRecordsOrFailures));
  } catch (const Error&) {
    return std::nullopt;
  }

  // The input's length picks among these, so that many runs cover all of them cheaply.
  const auto pick = [&](const auto& choices) { return choices.at(bytes.size() % choices.size()); };
  const GroupBy by =
      pick(std::array{GroupBy::kRole, GroupBy::kLayer, GroupBy::kRole, GroupBy::kShape, GroupBy::kScope});
  const OutputFormat format =
      pick(std::array{OutputFormat::kTable, OutputFormat::kJson, OutputFormat::kCsv, OutputFormat::kMarkdown});
  const StreamFormat stream = pick(std::array{StreamFormat::kDelimited, StreamFormat::kText, StreamFormat::kJsonLines});

  Output nowhere("/dev/null");
  write_answers(*session, format, nowhere);
  // Each of these takes more passes, so an input gets only one.
  const size_t turn = bytes.size() / 7 % 4;
  const SessionPtr regrouped =
      turn == 0 ? Session::open(log, question_with_totals({}, {by}, Needs::kRecordsOrFailures)) : nullptr;
  const bool can_add_up = folds == Folds::kSound || !session->run().input.has_folds;
  if (can_add_up) check_sums(*session, regrouped ? *regrouped : *session);
  if (turn == 1) {
    if (!session->run().input.has_folds) exercise_batch_forecast(*session);
    exercise_watch(session->run(), {bytes.size() % 101, bytes.size() % 31});
    exercise_folding(*log, *session);
    exercise_overview(*log);
  }
  if (turn == 2) {
    write_timeline(*session, {}, format, {}, nowhere);
    write_perfetto(*session, 0, nowhere);
  }
  if (turn == 3) {
    if (can_add_up) check_samples(sample_again(*session, plan_report(session->run(), session->selection()).sampling()));
    write_report(*session, {}, nowhere);
  }
  const std::vector<Stack> stacks = profile_stacks(*session, Metric::kAllocated);
  write_pprof(stacks, Metric::kAllocated, nowhere);
  write_folded(stacks, nowhere);
  copy_records(*log, *make_record_writer(stream, nowhere));
  return session->run();
}

}  // namespace mlog

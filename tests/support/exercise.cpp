#include "support/exercise.h"

#include <array>
#include <stdexcept>

#include "base/error.h"
#include "check/words.h"
#include "diff/words.h"
#include "export/perfetto.h"
#include "export/profile.h"
#include "forecast/batch_forecast.h"
#include "forecast/measured_run.h"
#include "forecast/words.h"
#include "formats/read_log.h"
#include "formats/stream/record_writer.h"
#include "kernels/words.h"
#include "leaks/words.h"
#include "oom/words.h"
#include "peak/words.h"
#include "report/page.h"
#include "session/session.h"
#include "steps/step_table.h"
#include "steps/words.h"
#include "summary/words.h"
#include "timeline/words.h"

namespace mlog {
namespace {

void require(bool condition, const char* claim) {
  if (!condition) throw std::logic_error(claim);
}

void check_sums(const Run& run, const std::vector<KernelRow>& totals) {
  for (const AllocatorId allocator : run.accounts.reported) {
    const Account& account = run.accounts[allocator];
    Bytes in_buffers = 0;
    for (const Buffer* buffer : peak_of(run, allocator).buffers) in_buffers += buffer->bytes;
    require(in_buffers == account.peak.bytes, "the buffers add up to the peak");
    Bytes in_kernels = 0;
    for (const KernelRow& row : totals) {
      if (row.allocator == allocator) in_kernels += row.at_peak;
    }
    require(in_kernels == account.peak.bytes, "the kernels' shares add up to the peak");
    const Composition composition = composition_of_peak(run, allocator, role_judge_of(run));
    require(composition.bytes.total() == account.peak.bytes, "the roles add up to the peak");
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

void write_views(const ReplayedLog& log, const Selection& all, const std::vector<KernelRow>& totals,
                 OutputFormat format, Output& nowhere) {
  const auto write = [&](const Answer& answer) { write_document(to_document(answer), format, {60, true}, nowhere); };
  const FileSummary summary = summarize(log, all, totals);
  write(summary_answer({&summary, 1}, {}));
  write(steps_answer(log, all, {}, false));
  write(steps_answer(log, all, {}, true));
  write(kernels_answer(log, all, totals, GroupBy::kKernel, {"peak", 3}));
  write(leaks_answer(log, all, {}, format == OutputFormat::kJson));
  write(peak_answer(log, all, {}, false));
  write(oom_answer(log, summary.failures, {}));
  if (!summary.failures.empty()) write(chunks_answer(log, summary.failures.back(), {}));
  const DiffSide side{log};
  write(diff_answer(side, side, false, {}, {}));
  Budget budget;
  budget.max_peaks = {{std::nullopt, kKiB}};
  budget.no_leaks = true;
  budget.max_rss = 1000 * kMiB;
  budget.max_rss_growth = kKiB;
  const FileCheck check = check_log(log, budget);
  write(check_answer({&check, 1}));
  write_junit({&check, 1}, nowhere);
}

// A run is all that there is, so it stands for both sizes, and its buffers are scaled in both ways.
void exercise_forecasts(const ReplayedLog& log, const AllocationLog& allocations, OutputFormat format,
                        Output& nowhere) {
  const Run& run = log.run;
  write_document(to_document(leak_forecast_answer(log, {.limit = kMiB})), format, {}, nowhere);
  if (run.accounts.reported.empty()) return;
  const MeasuredRun small{
      *run.names, run.steps, run.agent, role_judge_of(run), allocations.buffers_on(run.accounts.reported.front()), 8};
  MeasuredRun large = small;
  large.batch = 16;
  std::vector<SizeMatch> matches = match_sizes(small.sizes(), large.sizes(), {small.batch, large.batch});
  require(find_mismatch(small, large, matches).has_value(), "a run does not pass for one at twice its batch size");
  for (size_t i = 0; i < matches.size(); i += 2)
    matches[i].scaling = proportional_size(large.buffers[i].requested, {8, 16});
  const PeakForecast peak = forecast_peak(BatchModel(small, large, matches), 64, {.grows = true, .limit = kMiB});
  require(peak.low <= peak.peak && peak.peak <= peak.high, "a forecast lies in its range");
}

}  // namespace

Run replay_bytes(std::string_view bytes, const ReplayOptions& options) {
  return replay(std::make_unique<MemorySource>(bytes), "log", options, std::make_shared<Names>());
}

std::optional<Run> exercise(std::string_view bytes, const ReadOptions& options) {
  const auto names = std::make_shared<Names>();
  ReplayOptions replay_options{.read = options};
  const auto pass = [&](std::vector<BufferObserver*> observers) {
    replay_options.books.observers = std::move(observers);
    return replay(std::make_unique<MemorySource>(bytes), "log", replay_options, names);
  };
  KernelTotals kernels(*names, {}, std::nullopt, nullptr);
  AllocationLog allocations;
  ReplayedLog log;
  try {
    log.run = pass({&kernels, &allocations});
  } catch (const Error&) {
    return std::nullopt;
  }
  const Run& run = log.run;
  if (run.input.empty()) return std::nullopt;
  const Selection all = select(run, {});
  const std::vector<KernelRow> totals = kernels.finish(run.accounts, run.lifetimes.buffers, all);
  check_sums(run, totals);

  // The input's length picks the formats, so that many runs cover all of them cheaply.
  constexpr std::array kOutputFormats{OutputFormat::kTable, OutputFormat::kJson, OutputFormat::kCsv,
                                      OutputFormat::kMarkdown};
  constexpr std::array kStreamFormats{StreamFormat::kDelimited, StreamFormat::kText, StreamFormat::kJsonLines};
  const OutputFormat format = kOutputFormats.at(bytes.size() % kOutputFormats.size());
  Output nowhere("/dev/null");
  write_views(log, all, totals, format, nowhere);
  exercise_forecasts(log, allocations, format, nowhere);
  TimelineWriter timeline(log, all, {}, format, {}, nowhere);
  PerfettoWriter perfetto(*names, run.steps, run.accounts, all, 0, nowhere);
  const ReportPlan plan = plan_report(run, all);
  SampleTracer samples(plan.sampling());
  replay_options.run = run.number;
  replay_options.process = run.process;
  const std::vector<SampledAllocator> sampled = samples.finish(pass({&timeline, &perfetto, &samples}).lifetimes);
  check_samples(sampled);
  timeline.finish();
  perfetto.finish(run.lifetimes.buffers);
  write_report(summarize(log, all, totals), plan, sampled, nowhere);
  const std::vector<Stack> stacks = profile_stacks(run, all, totals, Metric::kAllocated);
  write_pprof(stacks, Metric::kAllocated, nowhere);
  write_folded(stacks, nowhere);
  read_log(std::make_unique<MemorySource>(bytes), "log", options,
           *make_record_writer(kStreamFormats.at(bytes.size() % kStreamFormats.size()), nowhere));
  return std::move(log.run);
}

}  // namespace mlog

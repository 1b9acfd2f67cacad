#include "support/exercise.h"

#include <stdexcept>

#include "analyze/budget.h"
#include "analyze/peak_contents.h"
#include "analyze/step_peaks.h"
#include "base/error.h"
#include "export/perfetto.h"
#include "export/profiles.h"
#include "view/check_view.h"
#include "view/chunks_view.h"
#include "view/diff_view.h"
#include "view/kernels_view.h"
#include "view/leaks_view.h"
#include "view/oom_view.h"
#include "view/peak_view.h"
#include "view/report_view.h"
#include "view/steps_view.h"
#include "view/summary_view.h"
#include "view/timeline_view.h"
#include "write/record_writer.h"

namespace mlog {
namespace {

void require(bool condition, const char* claim) {
  if (!condition) throw std::logic_error(claim);
}

void check_sums(const Run& run, const std::vector<KernelRow>& totals) {
  for (const AllocatorId allocator : run.allocators) {
    const Account& account = run.account(allocator);
    Bytes in_buffers = 0;
    for (const Buffer* buffer : peak_of(run, allocator).buffers) in_buffers += buffer->bytes;
    require(in_buffers == account.peak, "the buffers add up to the peak");
    Bytes in_kernels = 0;
    for (const KernelRow& row : totals) in_kernels += row.allocator == allocator ? row.at_peak : 0;
    require(in_kernels == account.peak, "the kernels' shares add up to the peak");
    for (const SpanFigures& step : figures_by_step(run, allocator)) {
      require(step.start >= 0 && step.start <= step.peak && step.peak <= account.peak,
              "a step peaks between its start and the run's peak");
    }
  }
}

void write_views(const Subject& subject, const Selection& all, const std::vector<KernelRow>& totals,
                 OutputFormat format, Output& nowhere) {
  const auto write = [&](const Document& document) { write_document(document, format, {60, true}, nowhere); };
  const Run& run = subject.run;
  const FileSummary summary = summarize(subject, all, totals, {});
  write(summary_document({&summary, 1}));
  write(steps_document(subject, all, {}, false));
  write(steps_document(subject, all, {}, true));
  write(kernels_document(subject, all, totals, GroupBy::kKernel, {"peak", 3}));
  write(leaks_document(subject, all, {}, format == OutputFormat::kJson));
  write(peak_document(subject, all, {}, false));
  write(oom_document(subject, summary.failures, {}));
  if (!summary.failures.empty()) write(chunks_document(subject, summary.failures.back(), {}));
  write(diff_document(compare(run, run, {}, false), "a", "b", {}));
  Budget budget;
  budget.max_peaks = {{std::nullopt, kKiB}};
  budget.no_leaks = true;
  const FileCheck check{"log", judge_run(run, "log", budget)};
  write(check_document({&check, 1}));
}

}  // namespace

Run replay_bytes(std::string_view bytes, const ReplayOptions& options) {
  return replay(std::make_unique<MemorySource>(bytes), "log", options, std::make_shared<Names>());
}

std::optional<Run> exercise(std::string_view bytes, const ReadOptions& options) {
  const auto names = std::make_shared<Names>();
  const auto pass = [&](std::vector<BufferObserver*> observers, std::optional<int64_t> run) {
    return replay(std::make_unique<MemorySource>(bytes), "log", {options, {.observers = std::move(observers)}, run},
                  names);
  };
  KernelTotals kernels(*names, {}, std::nullopt, nullptr);
  Subject subject;
  try {
    subject.run = pass({&kernels}, std::nullopt);
  } catch (const Error&) {
    return std::nullopt;
  }
  const Run& run = subject.run;
  if (run.input.empty()) return std::nullopt;
  const Selection all(run, {});
  const std::vector<KernelRow> totals = kernels.finish(run, all);
  check_sums(run, totals);

  // The input's length picks the formats, so that many runs cover all of them cheaply.
  const auto format = static_cast<OutputFormat>(bytes.size() % 4);
  Output nowhere("/dev/null");
  write_views(subject, all, totals, format, nowhere);
  RowStream rows({}, "events", TimelineWriter::columns(run), format, {}, nowhere);
  TimelineWriter timeline(run, all, {}, rows);
  PerfettoWriter perfetto(run, all, 0, nowhere);
  CurveTracer curves(run, totals, charted_allocators(run, all), 8);
  pass({&timeline, &perfetto, &curves}, run.number);
  perfetto.finish();
  write_report(subject, all, totals, curves.finish(), nowhere);
  const std::vector<Stack> stacks = stacks_of(run, all, totals, Metric::kAllocated);
  write_pprof(stacks, Metric::kAllocated, nowhere);
  write_folded(stacks, nowhere);
  read_log(std::make_unique<MemorySource>(bytes), "log", options,
           *make_record_writer(static_cast<StreamFormat>(bytes.size() % 3), nowhere));
  return std::move(subject.run);
}

}  // namespace mlog

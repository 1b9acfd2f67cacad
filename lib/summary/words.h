#pragma once

#include <optional>
#include <span>
#include <vector>

#include "answer/answer.h"
#include "attribution/attribution.h"
#include "forecast/leak_forecast.h"
#include "kernels/kernel_totals.h"
#include "leaks/leaks.h"
#include "oom/diagnosis.h"
#include "render/table.h"
#include "session/session.h"

namespace mlog {

struct PeakMakeUp {
  Composition composition;
  std::vector<std::string> advice;
};

// What `summary` finds out about one log, which must outlive this.
struct FileSummary {
  const ReplayedLog* log;
  Selection selection;
  SharedRows<KernelRow> kernels;  // Most bytes at the peak first.
  Leaks leaks;
  std::vector<Diagnosis> failures;
  std::optional<PeakMakeUp> make_up{};  // Of the first allocator, if the log shows its peak.
  std::optional<LeakForecast> forecast{};

  // Of its highest allocator.
  std::optional<Bytes> peak() const;
};

FileSummary summarize(const ReplayedLog& log, const Selection& selection, std::vector<KernelRow> totals);

// A row for each allocator of each file. With `name_files`, a last column says which.
TablePtr summary_allocators_table(std::span<const FileSummary> files, bool name_files);
// `top` applies unless `rows` has its own.
TablePtr top_kernels_table(const FileSummary& file, const RowOptions& rows, size_t top);

FileWarnings warnings_of(const FileSummary& file);
// "At the peak: 48% activations, 21% optimizer."
void describe_make_up(Page& page, const FileSummary& file);
// Whether it leaks, and when that ends the job.
void add_leak_verdict(Page& page, const FileSummary& file);
// What would make the peak smaller, unless it leaks.
void add_best_saving(Page& page, const FileSummary& file);

// The top-level fields are the same for one file or ten: those of the highest peak, with the worst leak.
// The answer points into `files`.
Answer summary_answer(std::span<const FileSummary> files, const RowOptions& rows);

}  // namespace mlog

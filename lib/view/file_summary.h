#pragma once

#include <optional>
#include <vector>

#include "analyze/diagnosis.h"
#include "analyze/forecast/leak_forecast.h"
#include "analyze/kernel_totals.h"
#include "analyze/leaks.h"
#include "analyze/roles/composition.h"
#include "render/table.h"
#include "view/replayed_log.h"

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

}  // namespace mlog

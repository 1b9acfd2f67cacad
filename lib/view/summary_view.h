#pragma once

#include <span>

#include "analyze/diagnosis.h"
#include "analyze/kernel_totals.h"
#include "view/subject.h"

namespace mlog {

struct FileSummary {
  std::string name;
  std::optional<Bytes> peak;  // Of its highest allocator.
  std::optional<Bytes> leaked;
  std::vector<Diagnosis> failures;
  Document document;  // Points into `failures`, the subject and the selection.
};

FileSummary summarize(const Subject& subject, const Selection& selection, std::vector<KernelRow> totals,
                      const RowOptions& rows);

// "1,204 records, 50 steps, cut off".
std::string describe_log(const Run& run);

// The top-level fields are the same for one file or ten: those of the highest peak, with the worst leak.
Document summary_document(std::span<const FileSummary> files);

}  // namespace mlog

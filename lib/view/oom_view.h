#pragma once

#include <span>

#include "analyze/diagnosis.h"
#include "view/subject.h"

namespace mlog {

// All three point into `failures`.
Document oom_document(const Subject& subject, std::span<const Diagnosis> failures, const RowOptions& rows);

// For JSON. `rows` arranges each failure's holders.
TablePtr failures_table(const Subject& subject, std::span<const Diagnosis> failures, const RowOptions& rows);
// Adds the verdicts, figures and advice to the page, and their warnings to the document.
void explain_failures(const Subject& subject, std::span<const Diagnosis> failures, const RowOptions& rows,
                      size_t most_in_full, Document& document);

}  // namespace mlog

#pragma once

#include <span>

#include "view/answer.h"
#include "view/file_summary.h"

namespace mlog {

// The top-level fields are the same for one file or ten: those of the highest peak, with the worst leak.
// The answer points into `files`.
Answer summary_answer(std::span<const FileSummary> files, const RowOptions& rows);

}  // namespace mlog

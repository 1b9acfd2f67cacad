#pragma once

#include "view/answer.h"
#include "view/replayed_log.h"

namespace mlog {

// With steps selected, the log must have been replayed with their window.
Answer peak_answer(const ReplayedLog& log, const Selection& selection, const RowOptions& rows, bool single_buffers);

}  // namespace mlog

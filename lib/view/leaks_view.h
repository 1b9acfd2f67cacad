#pragma once

#include "view/answer.h"
#include "view/replayed_log.h"

namespace mlog {

Answer leaks_answer(const ReplayedLog& log, const Selection& selection, const RowOptions& rows, bool single_buffers);

}  // namespace mlog

#pragma once

#include "answer/answer.h"
#include "session/session.h"

namespace mlog {

// `calls`: a row for every call, and not only for the steps.
Answer steps_answer(const ReplayedLog& log, const Selection& selection, const RowOptions& rows, bool calls);

}  // namespace mlog

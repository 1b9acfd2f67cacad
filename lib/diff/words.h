#pragma once

#include <optional>
#include <string>

#include "answer/answer.h"
#include "session/selection.h"
#include "session/session.h"

namespace mlog {

struct DiffSide {
  ReplayedLog log{};  // With its peaks sought in `step`, if there is one.
  std::optional<std::string> step{};
};

// Leaks are compared only between different runs. Throws Error for an allocator that neither side has.
Answer diff_answer(const DiffSide& before, const DiffSide& after, bool same_run, const Filters& filters,
                   const RowOptions& rows);

}  // namespace mlog

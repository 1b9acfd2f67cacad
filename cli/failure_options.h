#pragma once

#include "oom/diagnosis.h"
#include "options.h"
#include "session/session.h"

namespace mlog {

// Which of a log's failures `oom` and `chunks` look at.
struct FailureOptions {
  std::optional<size_t> number;
  std::optional<std::string> allocator;

  void declare(Options& options, std::string number_help);
  // Throws Error for a number or allocator that the log lacks.
  std::vector<Diagnosis> select(const ReplayedLog& log, const GivenFigures& given) const;
};

}  // namespace mlog

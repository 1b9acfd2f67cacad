// Kinds of job that are too rare or too particular for the mix of made_up_jobs.h. Each needs a leak rule that the mix
// does not, so each is scored by itself.
#pragma once

#include <span>
#include <string_view>

#include "support/made_up_jobs.h"

namespace mlog {

struct JobKind {
  std::string_view name;
  LogBuilder (*make_up)(Dice& dice);
  bool (*is_right)(const Leaks& leaks);
  size_t least_percent_right = 95;
};

std::span<const JobKind> rarer_kinds();

}  // namespace mlog

// Jobs that leak in some way, or only seem to, made up from a seed.
#pragma once

#include <string>

#include "support/log_builder.h"

namespace mlog {

// Every kernel that the leak's buffers come from begins with this.
constexpr std::string_view kLeakingKernel = "leak";

struct MadeUpJob {
  LogBuilder log;
  std::string description;
};

// One to three things that hold a bounded amount; or a leak, with up to two such things beside it. They may share a
// kernel or a size, and kernels may hand buffers over to each other.
MadeUpJob make_up_job(unsigned seed, bool leaks);

}  // namespace mlog

#pragma once

#include "model/steps.h"

namespace mlog {

// An op or a function that Python is waiting on.
struct RunningCall {
  Time began = kNever;  // kNever: there is none, or no agent to tell.
  bool is_function = false;
};

}  // namespace mlog

// The causes of growth that the agent's facts prove.
#pragma once

#include <optional>
#include <string>

#include "model/inside_view.h"
#include "model/steps.h"

namespace mlog {

enum class CauseKind : uint8_t { kModelsInLoop, kRetracing };

struct Cause {
  CauseKind kind;
  std::string function;  // For kRetracing.
  std::string source;    // Where the model is made, or the function called.
  int64_t times;         // In so many different steps.
};

// Each new model also traces its functions anew, so the models go first.
std::optional<Cause> find_cause(const InsideView& inside, const Steps& steps);

}  // namespace mlog

// The causes of growth that the agent's facts prove.
#pragma once

#include <optional>
#include <string>

#include "analyze/leak_site.h"
#include "model/inside_view.h"
#include "model/steps.h"

namespace mlog {

enum class CauseKind : uint8_t { kModelsInLoop, kRetracing, kInputPipeline };

struct Cause {
  CauseKind kind;
  std::string function;  // For kRetracing.
  std::string source;    // Where the model is made, the function called, or the dataset's element made.
  int64_t times;         // In so many different steps; for a dataset, its buffers.
};

// Each new model also traces its functions anew, so the models go first.
std::optional<Cause> find_cause(const InsideView& inside, const Steps& steps);
// If tf.data made the site's buffers, and no variable of the user's has them.
std::optional<Cause> input_pipeline_behind(const LeakSite& site, const InsideView& inside, const Names& names);

}  // namespace mlog

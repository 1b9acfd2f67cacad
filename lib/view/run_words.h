// A run and its steps in words.
#pragma once

#include <optional>
#include <string>

#include "analyze/peak_contents.h"
#include "model/run.h"

namespace mlog {

// "1,204 records, 50 steps, cut off".
std::string describe_log(const Run& run);
// A sentence on where the steps came from.
std::string describe_step_source(const Steps& steps, const Names& names, const ReadResult& input);
// The same for JSON.
std::string step_source_name(const Steps& steps);
// "cpu peaked at `size` in step 7.", unless the log shows only a part of its memory.
std::string describe_peak_level(const Run& run, const Peak& peak, const std::string& size);
// " in step 7", " before the first step", or nothing where there are no steps.
std::string in_which_step(const Steps& steps, std::optional<StepIndex> step);

}  // namespace mlog

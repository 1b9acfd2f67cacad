#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "analyze/stacks.h"
#include "model/run.h"

namespace mlog {

// Throws Error if the log cannot support the metric: an empty profile would read as "nothing".
std::vector<Stack> profile_stacks(const Run& run, const Selection& selection, std::span<const KernelRow> totals,
                                  Metric metric);

std::string_view explain_empty_profile(Metric metric);

}  // namespace mlog

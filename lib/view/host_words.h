// The process's own memory, and the causes of growth, in sentences and in JSON.
#pragma once

#include <optional>
#include <string>

#include "analyze/causes.h"
#include "analyze/host_growth.h"
#include "render/value.h"

namespace mlog {

// "the process's RSS grows by 12.2 MiB each step outside TensorFlow's allocators, in NumPy arrays held by `frames`".
// For memory that is growing, or in doubt.
std::string describe_host_growth(const HostGrowth& host);
std::string where_to_look_on_host(const HostGrowth& host);
// "The process's RSS peaked at 612 MiB."
std::string describe_host_peak(const HostGrowth& host);

// "`step` was traced again in 30 steps, at train.py:12."
std::string describe_cause(const Cause& cause);
std::string advice_on(const Cause& cause);

Value host_value(const std::optional<HostGrowth>& host);
Value cause_value(const std::optional<Cause>& cause);

}  // namespace mlog

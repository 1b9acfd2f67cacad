#pragma once

#include <span>

#include "analyze/stacks.h"
#include "write/output.h"

namespace mlog {

// One line a stack, as flamegraph.pl and speedscope read them.
void write_folded(std::span<const Stack> stacks, Output& output);

// A perftools.profiles.Profile. The output must be gzip-compressed.
void write_pprof(std::span<const Stack> stacks, Metric metric, Output& output);

}  // namespace mlog

#pragma once

#include <span>

#include "analyze/stacks.h"
#include "io/output.h"

namespace mlog {

// One line a stack, as flamegraph.pl and speedscope read them.
void write_folded(std::span<const Stack> stacks, Output& output);

}  // namespace mlog

#pragma once

#include <span>

#include "analyze/stacks.h"
#include "io/output.h"

namespace mlog {

// The Profile of proto/pprof.proto. The output must be gzip-compressed.
void write_pprof(std::span<const Stack> stacks, Metric metric, Output& output);

}  // namespace mlog

#pragma once

#include "replay/run.h"

namespace mlog {

// Chooses the allocators to report, and warns of whatever the run's records do not show.
void assess_coverage(Run& run);

}  // namespace mlog

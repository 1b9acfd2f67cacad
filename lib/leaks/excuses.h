// Piles that rise and are no leak, by what the job itself says: a cache with a bound, data that is being prepared,
// results that are gathered, and TensorFlow's own bookkeeping. docs/verdicts.md gives the rules in words.
#pragma once

#include <span>

#include "leaks/holders.h"
#include "leaks/leak_site.h"

namespace mlog {

// The rows must have their holders and their loops. Gives a bound to each that has one.
void excuse_what_is_no_leak(std::span<LeakSite> sites, const Run& run, const Holders& holders);

// Whether `tf.data` made its buffers, and no variable of the user's has them.
bool is_in_input_pipeline(const LeakSite& site, const AgentReport& agent);

}  // namespace mlog

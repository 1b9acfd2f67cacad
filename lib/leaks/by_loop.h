// What the phases add to a verdict: leaks of a few epochs, the loop that a pile grows with, and its rate in that loop's
// own unit. docs/phases.md gives the rules in words.
#pragma once

#include <span>
#include <vector>

#include "leaks/holders.h"
#include "leaks/leak_site.h"
#include "leaks/suspects.h"

namespace mlog {

// Makes one row of a leak that several loops have each found a part of, and adds what its holder gained after them.
void complete_piles(std::vector<LeakSite>& growing, const Run& run, const Holders& holders, KeptBuffers& kept);

// A few epochs are too few for a trend. But it is a leak if each has left as much in one variable.
std::vector<Buffers> claim_equal_rises(const Run& run, const Holders& holders, KeptBuffers& kept);

// For a row that has risen: sets its loop, and the rates that follow from that.
void find_loop_and_rate(LeakSite& site, const Steps& steps);

// Leaks in phases that follow one another do not add up. Nothing if none has a rate.
std::optional<Bytes> leak_per_step(std::span<const LeakSite* const> sites, const Phases& phases);

// Whether it goes over epochs, folds, trials or tests, and not over batches or layers.
bool is_outer_loop(const Phases& phases, PhaseIndex loop);
// Whether it runs before the training of its program, or its test, and so prepares for that.
bool prepares_for_training(const Phases& phases, PhaseIndex loop);
// Whether its program, or its test, trains in another loop.
bool is_beside_training(const Phases& phases, PhaseIndex loop);

}  // namespace mlog

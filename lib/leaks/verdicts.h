// Gives each group of buffers its verdict. A group may rise only because it takes over another's buffers, so an
// allocator's parts and its whole are judged together. docs/verdicts.md gives the rules in words.
#pragma once

#include <vector>

#include "leaks/holders.h"
#include "leaks/leak_site.h"
#include "model/run.h"

namespace mlog {

// A rise of less than this share of what its allocator holds is not worth a doubt, unless it is one of several.
constexpr double kShareWorthADoubt = 0.05;

// Every site with candidates, in no useful order. No buffer is in two of them.
std::vector<LeakSite> find_leak_sites(const Run& run, const Holders& holders);

}  // namespace mlog

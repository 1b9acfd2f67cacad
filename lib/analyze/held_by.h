#pragma once

#include <span>

#include "analyze/leak_site.h"
#include "model/inside_view.h"

namespace mlog {

// Gives each site the variable that held most of its buffers, in the latest scan that found one.
void name_holders(std::span<LeakSite> sites, std::span<const HolderScan> scans);

}  // namespace mlog

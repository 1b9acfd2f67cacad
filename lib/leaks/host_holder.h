// What holds the process's growing memory, and whether that has a bound.
#pragma once

#include <span>

#include "leaks/host_growth.h"
#include "model/run.h"

namespace mlog {

// For memory that rises in the steps which begin at `starts`. A bound may change its verdict and its rate.
void find_host_holder(HostGrowth& host, const AgentReport& agent, std::span<const Time> starts);

std::span<const HolderScan> scans_from(Time first, Time last, const AgentReport& agent);

}  // namespace mlog

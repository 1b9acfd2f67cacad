// Puts a question to a run: each hands an analysis the parts that it needs.
#pragma once

#include <vector>

#include "analyze/diagnosis.h"
#include "analyze/leaks.h"
#include "analyze/peak_contents.h"
#include "model/run.h"

namespace mlog {

DoubtFinder doubts_of(const Run& run);
Leaks leaks_of(const Run& run, const Selection& selection);
Peak peak_of(const Run& run, AllocatorId allocator);
// Of all runs in the log, unless one was picked.
std::vector<Diagnosis> failures_of(const Run& run, const GivenFigures& given = {});

}  // namespace mlog

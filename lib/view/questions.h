// Puts a question to a run: each hands an analysis the parts that it needs.
#pragma once

#include <vector>

#include "analyze/diagnosis.h"
#include "analyze/leaks.h"
#include "analyze/peak_contents.h"
#include "analyze/roles/composition.h"
#include "model/run.h"

namespace mlog {

DoubtFinder doubts_of(const Run& run);
Leaks leaks_of(const Run& run, const Selection& selection);
// `leaks` must be those of the whole run. Without them, they are sought here.
RoleJudge role_judge_of(const Run& run, const Leaks& leaks);
RoleJudge role_judge_of(const Run& run);
Composition composition_of_peak(const Run& run, AllocatorId allocator, const RoleJudge& judge);
// One for each allocator that holds memory.
std::vector<Composition> compositions_of_peaks(const Run& run, const RoleJudge& judge);
Peak peak_of(const Run& run, AllocatorId allocator);
// Of all runs in the log, unless one was picked.
std::vector<Diagnosis> failures_of(const Run& run, const GivenFigures& given = {});

}  // namespace mlog

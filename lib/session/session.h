#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "attribution/attribution.h"
#include "leaks/leaks.h"
#include "model/run.h"
#include "oom/diagnosis.h"
#include "peak/peak.h"

namespace mlog {

// A run, and what the user calls it. Answers point into it.
struct ReplayedLog {
  std::string name;
  std::string arguments;  // What selects this log and its steps again.
  Run run;

  const Names& names() const { return *run.names; }
  // Its name, and which process it is of a recording with several.
  std::string title() const;
  // Known only for a recording that tells processes apart.
  std::optional<int64_t> process() const;
  // A command line to suggest for this log.
  std::string command(std::string_view verb, std::string_view options = "") const;
};

// A path as a suggested command has it. Standard input cannot be read again, so a placeholder stands for that.
std::string path_in_command(const std::string& path);

// Puts a question to a run: each hands an analysis the parts that it needs.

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

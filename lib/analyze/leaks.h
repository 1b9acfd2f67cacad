#pragma once

#include <optional>
#include <vector>

#include "analyze/selection.h"
#include "analyze/trend.h"

namespace mlog {

enum class Verdict : uint8_t { kGrowing, kUndecided, kStable };

struct LeakSite {
  AllocatorId allocator = AllocatorId::kNone;
  std::vector<KernelId> kernels;  // Several, where the growth is spread over numbered names.
  Verdict verdict = Verdict::kStable;
  std::vector<const Buffer*> buffers;  // The candidates, oldest first; never empty. They point into the run.
  Bytes bytes = 0;
  std::optional<Bytes> bytes_per_step;
  std::optional<int64_t> released_at_step;
  std::vector<Level> levels;  // For a growing site.

  KernelId kernel() const { return kernels.front(); }
  const Buffer& newest() const { return *buffers.back(); }
};

struct Leaks {
  std::vector<LeakSite> sites;  // Growing first, then largest first.
  Bytes candidate_bytes = 0;
  std::optional<Bytes> leaked_bytes;  // Absent: nothing is growing, but a leak cannot be ruled out.
  bool grows_in_other_steps = false;  // Something is growing, but none of it is from the selected steps.
  std::string doubt;                  // Why it cannot.
  Warnings warnings;
};

// The selection limits the list and the sums. Verdicts come from the whole run.
Leaks find_leaks(const Run& run, const Selection& selection);

// For a site that is undecided although the run has enough steps.
std::string why_undecided(const Run& run, const LeakSite& site);
// Whether a leak could hide behind this.
bool obscures_growth(const Warning& warning);

}  // namespace mlog

#include "view/profile_view.h"

#include <algorithm>

#include "base/error.h"
#include "base/unreachable.h"
#include "view/doubt_words.h"
#include "view/questions.h"

namespace mlog {

std::vector<Stack> profile_stacks(const Run& run, const Selection& selection, std::span<const KernelRow> totals,
                                  Metric metric) {
  switch (metric) {
    case Metric::kPeak:
      if (std::ranges::none_of(selection.allocators(), [&](AllocatorId id) { return run.accounts[id].has_buffers; })) {
        throw Error("the peak is unknown, since the log has no allocation ids. Try --metric allocated.");
      }
      return stacks_of_totals(totals, &KernelRow::at_peak, *run.names, selection);
    case Metric::kAllocated:
      return stacks_of_totals(totals, &KernelRow::allocated, *run.names, selection);
    case Metric::kLeaked: {
      const Leaks leaks = leaks_of(run, selection);
      if (leaks.doubt) {
        throw Error("the leaked bytes are unknown: {}. `memlog leaks` lists the candidates.",
                    describe_doubt(*leaks.doubt));
      }
      return stacks_of_leaks(leaks, *run.names, selection);
    }
  }
  unreachable();
}

std::string_view explain_empty_profile(Metric metric) {
  if (metric == Metric::kLeaked) return "nothing leaks, so the profile is empty.";
  return "nothing matches, so the profile is empty.";
}

}  // namespace mlog

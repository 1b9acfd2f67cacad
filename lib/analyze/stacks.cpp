#include "analyze/stacks.h"

#include <algorithm>

#include "analyze/leaks.h"
#include "analyze/peak_contents.h"
#include "base/error.h"
#include "base/text.h"

namespace mlog {

std::vector<Stack> stacks_of(const Run& run, const Selection& selection, const std::vector<KernelRow>& totals,
                             Metric metric) {
  const Names& names = *run.names;
  const std::vector<AllocatorId> allocators = selection.allocators();
  std::vector<Stack> stacks;
  const auto add = [&](AllocatorId allocator, std::string_view kernel, Bytes bytes) {
    if (bytes <= 0) return;
    Stack& stack = stacks.emplace_back(Stack{{}, names[allocator], bytes});
    if (allocators.size() > 1) stack.frames.push_back(stack.allocator);
    do {
      const std::string_view scope = take_until(kernel, '/');
      stack.frames.emplace_back(scope.empty() ? "(no name)" : scope);
    } while (!kernel.empty());
  };
  if (metric == Metric::kLeaked) {
    const Leaks leaks = find_leaks(run, selection);
    if (!leaks.leaked_bytes)
      throw Error("the leaked bytes are unknown: {}. `memlog leaks` lists the candidates.", leaks.doubt);
    for (const LeakSite& site : leaks.sites) {
      if (site.verdict != Verdict::kGrowing) continue;
      for (const KernelShare& share : shares_by_kernel(site.buffers, names))
        add(site.allocator, names[share.kernel], share.bytes);
    }
  } else {
    if (metric == Metric::kPeak &&
        std::ranges::none_of(allocators, [&](AllocatorId id) { return run.account(id).has_buffers; })) {
      throw Error("the peak is unknown, since the log has no allocation ids. Try --metric allocated.");
    }
    for (const KernelRow& row : totals)
      add(row.allocator, row.name, metric == Metric::kPeak ? row.at_peak : row.allocated);
  }
  std::ranges::sort(stacks, {}, &Stack::frames);
  return stacks;
}

}  // namespace mlog

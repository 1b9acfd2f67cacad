#include "replay/steps/function_catalog.h"

#include <algorithm>

#include "tf/kernels.h"

namespace mlog {

FunctionIndex FunctionCatalog::classify(const Function& call, std::span<const KernelId> kernels) {
  const FunctionIndex known = as_logged_.most_alike(kernels, call.trains);
  if (known == kNoFunction) return add(call, kernels);
  // Calls are classified as they end, which need not be the order in which they began.
  Function& function = functions_[known];
  function.first_call = std::min(function.first_call, call.first_call);
  function.last_call = std::max(function.last_call, call.last_call);
  if (call.work_before.allocations < function.work_before.allocations) function.work_before = call.work_before;
  if (call.work_by_end.allocations > function.work_by_end.allocations) function.work_by_end = call.work_by_end;
  function.work_inside = function.work_inside + call.work_inside;
  // Calls that overlap count the same work, and their sum must not overflow.
  function.work_inside.bytes = std::min(function.work_inside.bytes, function.work_by_end.bytes);
  return known;
}

FunctionIndex FunctionCatalog::add(Function function, std::span<const KernelId> kernels) {
  std::vector<KernelId> unnumbered;
  unnumbered.reserve(kernels.size());
  for (const KernelId kernel : kernels) {
    unnumbered.push_back({unnumbered_names_.intern(without_numbering(names_[kernel]))});
  }
  std::ranges::sort(unnumbered);
  unnumbered.erase(std::unique(unnumbered.begin(), unnumbered.end()), unnumbered.end());
  function.renumbers = unnumbered_.most_alike(unnumbered, function.trains);
  unnumbered_.add(unnumbered, function.trains);
  as_logged_.add(kernels, function.trains);
  functions_.push_back(function);
  return static_cast<FunctionIndex>(functions_.size() - 1);
}

}  // namespace mlog

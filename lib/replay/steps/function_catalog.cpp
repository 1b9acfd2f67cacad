#include "replay/steps/function_catalog.h"

#include <algorithm>

namespace mlog {
namespace {

// Names such as "Identity" are in every function; without a cap, many functions would take quadratic time.
constexpr size_t kMaxUsersOfKernel = 32;
// A retrace, or another branch of a condition, keeps more of the kernels than this.
constexpr double kShareOfSameFunction = 0.5;

}  // namespace

FunctionIndex FunctionCatalog::classify(SpanIndex call, std::span<const KernelId> kernels, KernelId sample,
                                        bool trains) {
  const FunctionIndex known = find_most_alike(kernels, trains);
  if (known == kNoFunction) return add({sample, static_cast<uint32_t>(kernels.size()), trains, call}, kernels);
  functions_[known].last_call = std::max(functions_[known].last_call, call);
  return known;
}

FunctionIndex FunctionCatalog::find_most_alike(std::span<const KernelId> kernels, bool trains) {
  candidates_.clear();
  for (const KernelId kernel : kernels) {
    for (const FunctionIndex function : at_or_add(users_, kernel)) {
      if (shared_[function] == 0) candidates_.push_back(function);
      ++shared_[function];
    }
  }
  FunctionIndex best = kNoFunction;
  double best_share = kShareOfSameFunction;
  for (const FunctionIndex candidate : candidates_) {
    const Function& function = functions_[candidate];
    const double share = shared_[candidate] / static_cast<double>(std::max<size_t>(function.kernels, kernels.size()));
    shared_[candidate] = 0;
    if (function.trains == trains && share > best_share) {
      best = candidate;
      best_share = share;
    }
  }
  return best;
}

FunctionIndex FunctionCatalog::add(const Function& function, std::span<const KernelId> kernels) {
  const auto added = static_cast<FunctionIndex>(functions_.size());
  functions_.push_back(function);
  shared_.push_back(0);
  for (const KernelId kernel : kernels) {
    std::vector<FunctionIndex>& users = users_[kernel.index];
    if (users.size() == kMaxUsersOfKernel) users.erase(users.begin());
    users.push_back(added);
  }
  return added;
}

}  // namespace mlog

#include "replay/steps/kernel_sets.h"

#include <algorithm>

namespace mlog {
namespace {

// Names such as "Identity" are in every function; without a cap, many functions would take quadratic time.
constexpr size_t kMaxUsersOfKernel = 32;
// A retrace, or another branch of a condition, keeps more of the kernels than this.
constexpr double kShareOfSameFunction = 0.5;

}  // namespace

void KernelSets::add(std::span<const KernelId> kernels, bool trains) {
  for (const KernelId kernel : kernels) {
    std::vector<FunctionIndex>& users = at_or_add(users_, kernel);
    if (users.size() == kMaxUsersOfKernel) users.erase(users.begin());
    users.push_back(static_cast<FunctionIndex>(sets_.size()));
  }
  sets_.push_back({kernels.size(), trains});
}

FunctionIndex KernelSets::most_alike(std::span<const KernelId> kernels, bool trains) {
  candidates_.clear();
  for (const KernelId kernel : kernels) {
    for (const FunctionIndex function : at_or_add(users_, kernel)) {
      if (sets_[function].shared == 0) candidates_.push_back(function);
      ++sets_[function].shared;
    }
  }
  FunctionIndex best = kNoFunction;
  double best_share = kShareOfSameFunction;
  for (const FunctionIndex candidate : candidates_) {
    Set& set = sets_[candidate];
    const double share = set.shared / static_cast<double>(std::max(set.size, kernels.size()));
    set.shared = 0;
    const bool is_later_equal = share == best_share && best != kNoFunction && candidate > best;
    if (set.trains == trains && (share > best_share || is_later_equal)) {
      best = candidate;
      best_share = share;
    }
  }
  return best;
}

}  // namespace mlog

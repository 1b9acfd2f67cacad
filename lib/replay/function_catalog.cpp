#include "replay/function_catalog.h"

#include <algorithm>
#include <utility>

namespace mlog {
namespace {

// Names such as "Identity" are in every function; without a cap, many functions would take quadratic time.
constexpr size_t kMaxUsersOfKernel = 32;

}  // namespace

FunctionIndex FunctionCatalog::classify(SpanIndex call, std::span<const KernelId> kernels, KernelId sample,
                                        bool trains) {
  candidates_.clear();
  for (const KernelId kernel : kernels) {
    for (const FunctionIndex function : grown_to(users_, kernel)) {
      if (shared_[function]++ == 0) candidates_.push_back(function);
    }
  }
  FunctionIndex best = kNoFunction;
  double best_share = 0.5;
  for (const FunctionIndex candidate : candidates_) {
    const Function& function = functions_[candidate];
    const double share =
        std::exchange(shared_[candidate], 0) / static_cast<double>(std::max<size_t>(function.kernels, kernels.size()));
    if (function.trains == trains && share > best_share) {
      best = candidate;
      best_share = share;
    }
  }
  if (best == kNoFunction) {
    best = static_cast<FunctionIndex>(functions_.size());
    functions_.push_back({sample, static_cast<uint32_t>(kernels.size()), trains, call});
    shared_.push_back(0);
    for (const KernelId kernel : kernels) {
      std::vector<FunctionIndex>& users = users_[index(kernel)];
      if (users.size() == kMaxUsersOfKernel) users.erase(users.begin());
      users.push_back(best);
    }
  }
  functions_[best].last_call = std::max(functions_[best].last_call, call);
  return best;
}

}  // namespace mlog

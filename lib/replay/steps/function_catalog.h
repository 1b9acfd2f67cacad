#pragma once

#include <span>
#include <vector>

#include "model/span.h"

namespace mlog {

// The log does not name functions. Calls with mostly the same kernels are taken for calls of the same one.
class FunctionCatalog {
 public:
  // `kernels` are distinct. A call that computes gradients never matches one that does not: on a small model,
  // validation shares most of training's kernels.
  FunctionIndex classify(SpanIndex call, std::span<const KernelId> kernels, KernelId sample, bool trains);

  const std::vector<Function>& functions() const { return functions_; }

 private:
  FunctionIndex find_most_alike(std::span<const KernelId> kernels, bool trains);
  FunctionIndex add(const Function& function, std::span<const KernelId> kernels);

  std::vector<Function> functions_;
  std::vector<std::vector<FunctionIndex>> users_;  // By kernel: the latest functions that run it.
  std::vector<uint32_t> shared_;                   // By function. All 0 between calls.
  std::vector<FunctionIndex> candidates_;
};

}  // namespace mlog

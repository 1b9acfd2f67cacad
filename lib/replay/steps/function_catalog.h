#pragma once

#include <span>
#include <vector>

#include "base/containers.h"
#include "model/names.h"
#include "model/steps.h"
#include "replay/steps/kernel_sets.h"

namespace mlog {

// The log does not name functions. Calls with mostly the same kernels are taken for calls of the same one.
class FunctionCatalog {
 public:
  explicit FunctionCatalog(const Names& names) : names_(names) {}

  // `call` describes a function that has only this call. `kernels` are distinct.
  FunctionIndex classify(const Function& call, std::span<const KernelId> kernels);

  const std::vector<Function>& functions() const { return functions_; }

 private:
  FunctionIndex add(Function function, std::span<const KernelId> kernels);

  const Names& names_;
  std::vector<Function> functions_;
  KernelSets as_logged_;
  KernelSets unnumbered_;
  StringTable unnumbered_names_;
};

}  // namespace mlog

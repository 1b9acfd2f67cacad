#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/steps.h"

namespace mlog {

// A set of kernels for each function, and a quick way to the one that is most like another set.
class KernelSets {
 public:
  // The functions are numbered in the order in which they are added. `kernels` are distinct.
  void add(std::span<const KernelId> kernels, bool trains);
  // kNoFunction unless one has mostly these kernels. A call that computes gradients is never like one that does not:
  // on a small model, validation shares most of training's kernels.
  FunctionIndex most_alike(std::span<const KernelId> kernels, bool trains);

 private:
  struct Set {
    size_t size;
    bool trains;
    uint32_t shared = 0;  // 0 between searches.
  };

  std::vector<Set> sets_;
  std::vector<std::vector<FunctionIndex>> users_;  // By kernel: the latest functions that run it.
  std::vector<FunctionIndex> candidates_;
};

}  // namespace mlog

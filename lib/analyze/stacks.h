#pragma once

#include <string>
#include <vector>

#include "analyze/kernel_totals.h"

namespace mlog {

enum class Metric : uint8_t { kPeak, kAllocated, kLeaked };

// A kernel's name scopes as a call stack, root first. With several allocators, each is a root of its own.
struct Stack {
  std::vector<std::string> frames;
  std::string allocator;
  Bytes bytes;
};

// Throws Error if the log cannot support the metric: an empty profile would read as "nothing".
std::vector<Stack> stacks_of(const Run& run, const Selection& selection, const std::vector<KernelRow>& totals,
                             Metric metric);

}  // namespace mlog

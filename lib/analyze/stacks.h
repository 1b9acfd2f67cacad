#pragma once

#include <span>
#include <string>
#include <vector>

#include "analyze/kernel_totals.h"
#include "analyze/leaks.h"

namespace mlog {

enum class Metric : uint8_t { kPeak, kAllocated, kLeaked };

// A kernel's line, layer and name scopes as a call stack, root first. With several allocators, each is a root of its
// own.
struct Stack {
  std::vector<std::string> frames;
  std::string allocator;
  Bytes bytes;
};

// Weighed by one figure of each row, such as &KernelRow::at_peak. Both are sorted by their frames.
std::vector<Stack> stacks_of_totals(std::span<const KernelRow> totals, Bytes KernelRow::*weight, const Names& names,
                                    const Selection& selection);
std::vector<Stack> stacks_of_leaks(const Leaks& leaks, const Names& names, const Selection& selection);

}  // namespace mlog

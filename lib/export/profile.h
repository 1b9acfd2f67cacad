#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/output.h"
#include "kernels/kernel_totals.h"
#include "leaks/leaks.h"
#include "model/run.h"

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

// Throws Error if the log cannot support the metric: an empty profile would read as "nothing".
std::vector<Stack> profile_stacks(const Run& run, const Selection& selection, std::span<const KernelRow> totals,
                                  Metric metric);

std::string_view explain_empty_profile(Metric metric);

// One line a stack, as flamegraph.pl and speedscope read them.
void write_folded(std::span<const Stack> stacks, Output& output);

// The Profile of proto/pprof.proto. The output must be gzip-compressed.
void write_pprof(std::span<const Stack> stacks, Metric metric, Output& output);

}  // namespace mlog

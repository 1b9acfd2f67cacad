#pragma once

#include <optional>
#include <span>
#include <string>

#include "analyze/selection.h"
#include "model/run.h"

namespace mlog {

// The shared filters, as typed.
struct Filters {
  std::optional<std::string> step{};
  std::optional<std::string> allocator{};
  std::optional<Pattern> kernel{};
};

// Throws Error for a step or allocator that the run lacks, and says which it has.
Selection select(const Run& run, const Filters& filters);

// "the log has no allocator 'x': it has cpu, GPU_0_bfc".
std::string describe_missing_allocator(const std::optional<std::string>& wanted, std::span<const std::string> known);
// "cpu, GPU_0_bfc", or "none".
std::string list_allocators(std::span<const std::string> names);

}  // namespace mlog

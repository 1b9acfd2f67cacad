// When a run that leaks will reach a limit. `summary`, `oom` and `forecast` all say so.
#pragma once

#include <optional>

#include "leaks/leaks.h"

namespace mlog {

struct LeakForecast {
  std::optional<AllocatorId> allocator{};  // Absent: it is the process's RSS that grows.
  Bytes bytes_per_step = 0;
  Bytes last_peak = 0;  // Of the last steps.
  int64_t last_step = 0;
  std::optional<Bytes> limit{};
  std::optional<int64_t> fails_at_step{};  // Absent without a limit. It may be a step of the run.
  bool has_holder = false;                 // The program may empty that at a size which it does not show.
};

// For the allocator that fails first, or else for the process. Nothing unless something grows at a known rate.
// `limit` is a device's if one leaks, and goes before the allocator's own.
std::optional<LeakForecast> forecast_leak(const Leaks& leaks, const Run& run, std::optional<Bytes> limit);

}  // namespace mlog

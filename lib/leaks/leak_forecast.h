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
  bool may_stop = false;                   // A holder or a cache may be emptied at a size that is not known.
  bool is_limit_of_machine = false;
};

// For whichever fails first: an allocator, or the process with all that it leaks in RAM. Nothing unless something grows
// at a known rate. `limit` is a device's if one leaks, and else that of the larger growth. It goes before their own.
std::optional<LeakForecast> forecast_leak(const Leaks& leaks, const Run& run, std::optional<Bytes> limit);

}  // namespace mlog

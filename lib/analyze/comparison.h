#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyze/leaks.h"

namespace mlog {

enum class Presence : uint8_t { kBoth, kNew, kGone };
enum class LeakChange : uint8_t { kNone, kAppeared, kFixed, kRemains, kUnknown };

// A peak is absent where it is unknown, and 0 where the run lacks the allocator.
struct AllocatorChange {
  std::string name;
  std::optional<Bytes> before;
  std::optional<Bytes> after;
  Presence presence = Presence::kBoth;

  std::optional<Bytes> delta() const { return before && after ? std::optional(*after - *before) : std::nullopt; }
};

// One side's view of a kernel.
struct KernelState {
  bool exists = false;  // It allocates in the run, though perhaps nothing that is live at the peak.
  Bytes at_peak = 0;
  std::optional<std::vector<int64_t>> shape;  // Of its largest buffer.
  bool leaks = false;
};

struct KernelChange {
  std::string kernel;
  std::string allocator;
  KernelState before;
  KernelState after;
  LeakChange leak = LeakChange::kNone;

  Bytes delta() const { return after.at_peak - before.at_peak; }
  bool shape_changed() const { return before.shape && after.shape && before.shape != after.shape; }
  Presence presence() const;
};

// Largest change first.
struct Comparison {
  std::vector<AllocatorChange> allocators;
  std::vector<KernelChange> kernels;
};

// Compares what was live at the peaks of two replays. Leaks are compared only between different runs.
Comparison compare(const Run& before_run, const Run& after_run, const Filters& filters, bool same_run);

}  // namespace mlog

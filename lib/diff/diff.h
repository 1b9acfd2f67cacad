// What changed between two runs, or two steps? They are compared by name, since each run numbers its names in its own
// way.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "answer/answer.h"
#include "session/session.h"

namespace mlog {

// One side's view of a kernel.
struct KernelState {
  bool exists = false;  // It allocates in the run, though perhaps nothing that is live at the peak.
  Bytes at_peak = 0;
  std::optional<std::vector<int64_t>> shape;  // Of its largest buffer.
  Place place{};
  bool leaks = false;
  bool is_rest_of_block = false;
};

enum class Presence : uint8_t { kBoth, kNew, kGone };
enum class LeakChange : uint8_t { kNone, kAppeared, kFixed, kRemains, kUnknown };

// A peak is absent where it is unknown, and 0 where the run lacks the allocator.
struct AllocatorChange {
  std::string name;
  std::optional<Bytes> before;
  std::optional<Bytes> after;
  Presence presence = Presence::kBoth;

  std::optional<Bytes> delta() const;
};

struct KernelChange {
  std::string kernel;
  std::string allocator;
  KernelState before;
  KernelState after;
  LeakChange leak = LeakChange::kNone;

  Bytes delta() const { return after.at_peak - before.at_peak; }
  const Place& place() const { return after.exists ? after.place : before.place; }
  bool shape_changed() const { return before.shape && after.shape && before.shape != after.shape; }
  Presence presence() const;
  // Whether there is anything to say of it, beyond that it holds the same as before.
  bool is_remarkable() const;
};

// Of a role or a layer, in requested bytes at the peak.
struct GroupChange {
  std::string name;
  std::string allocator;
  Bytes before = 0;
  Bytes after = 0;
  std::string source{};  // Of a layer.

  Bytes delta() const { return after - before; }
};

// On the allocator that changed most, in two runs. A peak is absent where that run lacks the phase.
struct PhaseChange {
  std::string name;
  std::string source;
  bool gives_steps = false;
  std::optional<Bytes> before{};
  std::optional<Bytes> after{};

  std::optional<Bytes> delta() const;
};

// Largest change first, but the phases are in their order.
struct Comparison {
  std::vector<PhaseChange> phases;
  // The one that changed most, other than the set-up, if the whole run's peak is outside it on either side.
  std::optional<PhaseChange> leading_phase;
  bool peaks_in_set_up = false;  // On either side, although that phase has changed.
  std::vector<AllocatorChange> allocators;
  std::vector<GroupChange> roles;
  std::vector<GroupChange> layers;
  std::vector<KernelChange> kernels;
};

struct DiffSide {
  SessionPtr session{};  // With its peaks sought in the steps and phases of `part`.
  Filters part{};
};

// Of one allocator, or of all. Two steps of the same run can differ only in what is live at their peaks.
Comparison compare(const Session& earlier_run, const Session& later_run, bool same_run,
                   const std::optional<std::string>& allocator);

// Throws Error for an allocator that neither side has.
Answer diff_answer(const DiffSide& before, const DiffSide& after, bool same_run,
                   const std::optional<std::string>& allocator, const RowOptions& rows);

}  // namespace mlog

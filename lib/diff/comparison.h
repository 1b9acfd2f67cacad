#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "attribution/attribution.h"
#include "leaks/leaks.h"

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

using StatesByPlace = std::map<Place, KernelState>;

// One of the two things compared, by name, since each run numbers its names in its own way.
struct Side {
  using AllocatorAndName = std::pair<std::string, std::string>;

  std::map<std::string, std::optional<Bytes>> peaks;
  std::map<AllocatorAndName, StatesByPlace> kernels;
  std::map<AllocatorAndName, Bytes> roles;        // By allocator and the role's name.
  std::map<AllocatorAndName, LayerShare> layers;  // By allocator and layer.
  bool leaks_known = false;
};

// What was live at the peaks. That is all that two steps of one run can differ in.
Side side_of_peaks(const Names& names, const Accounts& accounts, std::span<const Composition> peaks,
                   const Selection& selection);
// That, and the kernels that are idle at the peaks, and those that leak.
Side side_of_run(const Names& names, const Accounts& accounts, const Lifetimes& lifetimes,
                 std::span<const Composition> peaks, const Selection& selection, const Leaks& leaks, bool enough_steps);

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

// Largest change first.
struct Comparison {
  std::vector<AllocatorChange> allocators;
  std::vector<GroupChange> roles;
  std::vector<GroupChange> layers;
  std::vector<KernelChange> kernels;
};

// Of one allocator, or of all.
Comparison compare(Side before, Side after, const std::optional<std::string>& allocator);

}  // namespace mlog

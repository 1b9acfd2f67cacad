// Buffers, the sites that make them, and how a question follows them through a replay.
// A log has millions, so a buffer is plain data whose names are numbers.
#pragma once

#include <bit>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "base/containers.h"
#include "base/pattern.h"
#include "base/sizes.h"
#include "model/ids.h"
#include "model/names.h"
#include "model/steps.h"

namespace mlog {

// The figures hold until the next point.
struct LevelPoint {
  uint32_t place = 0;  // A span, by its unmerged number, or a stretch.
  uint32_t tick = 0;   // Counts the spans that could be steps.
  Bytes requested = 0;
  Bytes held = 0;  // With padding.
  int64_t buffers = 0;
};

// How much of some set of buffers was live as the run went on.
struct History {
  std::vector<LevelPoint> points;
  // Of the buffers that were freed before the last point's time: in spans by step, and in events by stretch.
  uint32_t longest_life = 0;
  bool thinned = false;  // A point stands for several steps.
};

// Whether the run has steps to judge by is known only at its end, so both are kept.
struct Histories {
  History by_step;     // The level as each span began that could be a step.
  History by_stretch;  // The lowest level in each stretch of allocations.
};

enum class SiteKind : uint8_t {
  kKernel,
  kUnnamed,  // No record names its buffers. They share only a size, and `kernel` is the label for that.
};

// Where buffers come from. Those with equal keys are judged together.
struct SiteKey {
  AllocatorId allocator{};
  SiteKind kind = SiteKind::kKernel;
  KernelId kernel{};
  PlaceId place{};  // Only the agent gives one.

  bool operator==(const SiteKey&) const = default;
};

using SiteIndex = uint32_t;

struct Site {
  SiteKey key;
  Time peak_time = 0;  // When it held the most.
  Histories histories{};
};

// Sizes that agree in their first eight bits, and so to within one percent. A log may have a million exact sizes.
using SizeBand = uint32_t;

constexpr SizeBand size_band_of(Bytes requested) {
  constexpr int kBitsKept = 8;
  const auto size = static_cast<uint64_t>(requested);
  const auto dropped = static_cast<uint32_t>(std::bit_width(size >> kBitsKept));
  return dropped << kBitsKept | static_cast<uint32_t>(size >> dropped);
}

// All of an allocator's buffers of one size, whatever made them.
using SizeHistories = std::map<std::pair<AllocatorId, SizeBand>, Histories>;

enum class Origin : uint8_t {
  kTensor,
  kRaw,
  kInferred,  // Known only from an output record.
  kUnnamed,   // Known only from the allocator's trace.
  kCalled,    // No kernel has logged it, but the agent saw the op or function that made it.
  kUnsized,   // Known only from its free.
  // An analysis splits XLA's block into these. No replay has them.
  kOpInBlock,
  kOpcodeInBlock,  // XLA added it, and it belongs to no op.
  kRestOfBlock,
};

// Whether a buffer ever left the kernel that made it.
enum class Reach : uint8_t {
  kUnknown,
  kNotYetOutput,  // A graph's kernel made it, and those log each output.
  kPassedOn,
  kOneKernel,
};

struct Buffer {
  int64_t id = 0;
  Bytes bytes = 0;
  Bytes requested = 0;
  uint64_t address = 0;
  Time born = 0;             // No two buffers share it.
  Time counted_from = born;  // Later, if the buffer was corrected: the books before that stand as they were.
  Time freed = kNever;
  SpanIndex owner = 0;  // The call that made it, or else the span in which it was made.
  SpanIndex freed_span = 0;
  SiteIndex site = 0;
  AllocatorId allocator{};
  KernelId kernel{};
  KernelId later_name{};
  PlaceId place{};
  ShapeId shape{};
  BlockId block{};  // XLA's block of this size, if the buffer came during a call that has one.
  Dtype dtype{};
  CallersId callers{};
  Origin origin = Origin::kTensor;
  OpPhase phase = OpPhase::kUnknown;
  Reach reach = Reach::kUnknown;
  int8_t special_step_id = 0;  // -1 to -6, or 0.
  bool free_logged = false;
  bool superseded = false;  // Not freed: it goes on in a corrected entry.

  bool is_in_block() const {
    return origin == Origin::kOpInBlock || origin == Origin::kOpcodeInBlock || origin == Origin::kRestOfBlock;
  }
  bool live_at(Time time) const { return counted_from <= time && time < freed; }
};

// Whether it was live all through the last whole stretch of those that begin at these times.
inline bool outlasts_last_stretch(const Buffer& buffer, const std::vector<Time>& starts) {
  return starts.size() > 1 && buffer.born < starts[starts.size() - 2] && buffer.freed >= starts.back();
}

// The buffers that a replay keeps, and the sites that made them.
struct Lifetimes {
  // In order of birth: those never freed, and those live at an allocator's peak, at their site's highest point, when
  // the last step began, or all through the last stretch.
  GrowingArray<Buffer> buffers;
  std::deque<Site> sites;
  SizeHistories sizes;
};

// Where the replay stands after a change.
struct Moment {
  Time time;
  SpanIndex span;
  SpanIndex last_possible_step;
  int64_t time_micros;
  Bytes live_bytes;  // Of the buffer's allocator.
  // In folded steps, only the buffers that outlive the fold come and go, and `live_bytes` lacks the others.
  bool is_folded = false;
};

// Like buffers that came and went in folded steps.
struct FoldedTotal {
  Buffer example;
  int64_t count = 0;
  Bytes bytes = 0;
  Bytes requested = 0;
  Bytes temporary = 0;  // Freed before another step or call began.
};

enum class GroupBy : uint8_t { kKernel, kScope, kDtype, kShape, kLayer, kLine, kRole };

// The most that a group of buffers has held, from the run's start to the end of a fold.
struct GroupPeak {
  GroupBy by = GroupBy::kKernel;
  Buffer member;
  Bytes bytes = 0;
};

// Follows a replay one change at a time, for reports that need more than the finished Run keeps.
class BufferObserver {
 public:
  virtual ~BufferObserver() = default;
  virtual void on_allocate(const Buffer& /*buffer*/, const Moment& /*moment*/) {}
  virtual void on_free(const Buffer& /*buffer*/, const Moment& /*moment*/) {}
  // A traced buffer got its name, or a buffer a better size.
  virtual void on_amend(const Buffer& /*before*/, const Buffer& /*after*/, const Moment& /*moment*/) {}
  // The free that was reported for `survivor` was really that of `freed`, which has the same requested size.
  virtual void on_wrong_guess(const Buffer& /*freed*/, const Buffer& /*survivor*/, const Moment& /*moment*/) {}
  virtual void on_later_name(const Buffer& /*buffer*/, KernelId /*name*/, const Moment& /*moment*/) {}
  // An allocation without an id, which no free can match.
  virtual void on_untracked(const Buffer& /*buffer*/) {}
  // What a fold has in place of most buffers. A level is the highest since the one before.
  virtual void on_folded_total(const FoldedTotal& /*total*/) {}
  virtual void on_folded_peak(const GroupPeak& /*peak*/) {}
  virtual void on_folded_level(AllocatorId /*allocator*/, Bytes /*highest*/, const Moment& /*moment*/) {}
  // What was seen so far belongs to a run that is not analysed.
  virtual void on_next_run() {}
};

// A user's pattern, tried once on each kernel. Without a pattern every kernel matches.
class KernelFilter {
 public:
  KernelFilter(std::optional<Pattern> pattern, const Names& names) : pattern_(std::move(pattern)), names_(&names) {}

  bool active() const { return pattern_.has_value(); }
  bool matches(KernelId kernel) const { return !pattern_ || matches_pattern(*pattern_, kernel); }
  // What --kernel means in every command: a buffer matches by the kernel that made it, or by its later name.
  bool matches(const Buffer& buffer) const { return matches(buffer.kernel, buffer.later_name); }
  bool matches(KernelId kernel, KernelId later_name) const {
    return matches(kernel) || (!later_name.empty() && matches(later_name));
  }

 private:
  bool matches_pattern(const Pattern& pattern, KernelId kernel) const {
    std::optional<bool>& known = at_or_add(known_, kernel);
    if (!known) known = pattern.found_in((*names_)[kernel]);
    return *known;
  }

  std::optional<Pattern> pattern_;
  const Names* names_;
  mutable std::vector<std::optional<bool>> known_;
};

}  // namespace mlog

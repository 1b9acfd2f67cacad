#include "replay/coverage.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "tf/allocators.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// Fewer strays than this prove nothing, however short the log.
constexpr int64_t kFewStrays = 10;

// Someone's own writer may give each step a block of a hundred ids.
bool counts_in_hundreds(const IdCensus& ids) {
  // A counter, too, lands on a round number now and then; and the first ids of such a scheme may be anything.
  constexpr int64_t kByChance = 2;
  return ids.round_jumps > kByChance && ids.consecutive + ids.round_jumps + kByChance >= ids.seen;
}

// Gaps mean unlogged allocations only if a counter made the ids.
int64_t count_id_gaps(const IdCensus& ids, int64_t ids_on_all_allocators) {
  const bool some_out_of_sight = ids.inferred + ids.unmatched_frees > 0;
  const bool mostly_consecutive = ids.consecutive * 2 >= ids.seen;
  if (ids.lowest == 0 || ids.consecutive < kFewStrays || counts_in_hundreds(ids)) return 0;
  if (!some_out_of_sight && !mostly_consecutive) return 0;
  // With no other sign of unlogged buffers, one counter may have served all allocators.
  const int64_t accounted_for = some_out_of_sight ? ids.seen : ids_on_all_allocators;
  return std::max<int64_t>(0, ids.highest - ids.lowest - (accounted_for - 1));
}

// How many steps drew buffers of unknown size that outlive them all; 0 unless they do so steadily.
int64_t count_steps_with_unsized_pile(AllocatorId allocator, const Steps& steps, std::span<const Buffer> buffers) {
  // A cache has such buffers too, but only from recent steps, so the second half would have far more than the first.
  constexpr int64_t kMostLateForEachEarly = 3;
  if (steps.list.size() < kStepsForVerdict) return 0;
  const size_t step_count = steps.list.size();
  std::array<int64_t, 4> by_quarter{};
  std::vector<bool> counted(step_count);
  for (const Buffer& buffer : buffers) {
    if (buffer.origin != Origin::kUnsized || buffer.allocator != allocator) continue;
    if (buffer.freed_span < steps.list.back().span) continue;
    const std::optional<StepIndex> step = steps.index_at(buffer.owner);
    if (!step || *step == 0 || *step + 1 == step_count || counted[*step]) continue;
    counted[*step] = true;
    ++by_quarter.at(*step * by_quarter.size() / step_count);
  }
  const auto [first, second, third, fourth] = by_quarter;
  if (std::min({second, third, fourth}) == 0 || (first + second) * kMostLateForEachEarly < third + fourth) return 0;
  return first + second + third + fourth;
}

// A table shows three digits, so a smaller difference could hardly be seen.
bool agrees_with_allocator(const Account& account) {
  constexpr Bytes kPeakForEachByteOff = 100;
  if (!account.totals.traced || !account.reported_peak) return false;
  return std::abs(account.peak.bytes - account.reported_peak->bytes) <= account.peak.bytes / kPeakForEachByteOff;
}

class CoverageCheck {
 public:
  CoverageCheck(const Names& names, std::span<const Account> accounts, const Steps& steps,
                std::span<const Buffer> buffers)
      : names_(names), accounts_(accounts), steps_(steps), buffers_(buffers) {
    for (const Account& account : accounts) all_ids_seen_ += account.ids.seen;
  }

  Coverage assess() {
    std::vector<AllocatorId> reported = allocators_to_report();
    for (const AllocatorId allocator : reported) assess_allocator(allocator);
    assess_xla();
    if (steps_.list.empty() && !steps_.only_builds_model && !reported.empty()) warnings_.push_back({Anomaly::kNoSteps});
    if (steps_.cover_little) warnings_.push_back({Anomaly::kPartialSteps, std::ssize(steps_.list)});
    note_strays();
    return {std::move(reported), std::move(warnings_)};
  }

 private:
  int64_t unlogged_allocations(const Account& account) const {
    return std::max(account.ids.unmatched_frees, count_id_gaps(account.ids, all_ids_seen_));
  }

  bool is_mostly_unlogged(const Account& account) const {
    const int64_t unlogged = unlogged_allocations(account);
    return !account.totals.traced && unlogged >= kFewStrays && unlogged > account.ids.seen;
  }

  std::vector<AllocatorId> allocators_to_report() const {
    std::vector<AllocatorId> reported;
    for (AllocatorId id; id.index < accounts_.size(); ++id.index) {
      const Account& account = accounts_[id.index];
      const bool allocates = account.totals.count > 0 && allocator_traits(names_[id]).holds_memory;
      if (account.has_buffers || allocates || is_mostly_unlogged(account)) reported.push_back(id);
    }
    std::ranges::sort(reported, {}, [&](AllocatorId id) {
      return std::tuple(-accounts_[id.index].peak.bytes, std::string_view(names_[id]));
    });
    return reported;
  }

  void assess_allocator(AllocatorId allocator) {
    const Account& account = accounts_[allocator.index];
    const std::string& name = names_[allocator];
    if (is_mostly_unlogged(account)) {
      warnings_.push_back(
          {Anomaly::kLowCoverage, unlogged_allocations(account), seen::FewLogged{account.ids.seen}, name});
    } else if (!account.has_buffers) {
      warnings_.push_back({Anomaly::kNoAllocationIds, account.totals.count, {}, name});
    } else if (account.mostly_without_ids()) {
      warnings_.push_back({Anomaly::kNoAllocationIds, account.ids.without_id, seen::MostWithoutId{}, name});
    } else if (const int64_t steps = count_steps_with_unsized_pile(allocator, steps_, buffers_)) {
      warnings_.push_back({Anomaly::kUnsizedGrowth, steps, {}, name});
    }
    if (account.totals.estimated_sizes > 0) {
      warnings_.push_back({Anomaly::kEstimatedSizes, account.totals.estimated_sizes, {}, name});
      // oneDNN's figure is for its large buffers alone.
      warnings_.back().changes_nothing = agrees_with_allocator(account) || allocator_traits(name).traces_only_large;
    }
  }

  // XLA called straight from Python logs nothing at all; inside a tf.function, its results at least show.
  void assess_xla() {
    bool compiled = false;
    bool sees_large_buffers = false;
    for (AllocatorId id; id.index < accounts_.size(); ++id.index) {
      const Account& account = accounts_[id.index];
      if (account.totals.traced && !allocator_traits(names_[id]).traces_only_large) return;
      if (account.totals.traced) sees_large_buffers = true;
      if (allocator_traits(names_[id]).xla_compilation && account.ids.without_id > 0) compiled = true;
    }
    if (!compiled) return;
    if (sees_large_buffers) return warnings_.push_back({Anomaly::kUntracedXla, 1, seen::OnlyLargeBuffers{}});
    const bool calls_logged = std::ranges::any_of(steps_.spans, [](const Span& span) {
      return span.kind == SpanKind::kCall || (span.kind == SpanKind::kSession && span.step_id != kEagerStepId);
    });
    if (calls_logged) {
      warnings_.push_back({Anomaly::kUntracedXla});
    } else if (!has_warning(warnings_, Anomaly::kLowCoverage)) {
      warnings_.push_back({Anomaly::kLowCoverage, 1, seen::OnlyXla{}});
    }
  }

  void note_strays() {
    IdCensus total;
    int64_t gaps = 0;
    for (const Account& account : accounts_) {
      total.unmatched_frees += account.ids.unmatched_frees;
      total.without_id += account.ids.without_id;
      total.collisions += account.ids.collisions;
      // A log's ids may be as far apart as it likes, so the sum is capped.
      if (!account.totals.traced) gaps += std::min(count_id_gaps(account.ids, all_ids_seen_), kMaxBytes - gaps);
    }
    if (total.unmatched_frees > 0) {
      warnings_.push_back({Anomaly::kUnmatchedFrees, total.unmatched_frees});
      warnings_.back().changes_nothing = std::ranges::all_of(accounts_, [](const Account& account) {
        return account.ids.unmatched_frees == 0 || agrees_with_allocator(account);
      });
    }
    if (total.without_id > 0) {
      warnings_.push_back({Anomaly::kRecordsWithoutId, total.without_id});
      // The rest are feeds and placeholders, which no allocator holds.
      warnings_.back().changes_nothing = std::ranges::all_of(accounts_, [](const Account& account) {
        return account.ids.kernel_bytes_without_id == 0 || !account.has_buffers;
      });
    }
    if (gaps > 0) warnings_.push_back({Anomaly::kIdGaps, gaps});
    if (total.collisions > 0) warnings_.push_back({Anomaly::kIdCollisions, total.collisions});
  }

  const Names& names_;
  std::span<const Account> accounts_;
  const Steps& steps_;
  std::span<const Buffer> buffers_;
  int64_t all_ids_seen_ = 0;
  Warnings warnings_;
};

}  // namespace

void mark_lower_bounds(Accounts& accounts, const Warnings& warnings, const Names& names) {
  for (const Warning& warning : warnings) {
    const bool hides_memory = warning.anomaly == Anomaly::kLowCoverage || warning.anomaly == Anomaly::kUntracedXla ||
                              warning.anomaly == Anomaly::kUnsizedGrowth;
    if (!hides_memory || std::holds_alternative<seen::OnlyLargeBuffers>(warning.particulars)) continue;
    for (const AllocatorId id : accounts.reported) {
      if (warning.concerns(names[id])) accounts.all[id.index].is_lower_bound = true;
    }
  }
}

Coverage assess_coverage(const Names& names, std::span<const Account> accounts, const Steps& steps,
                         std::span<const Buffer> buffers) {
  return CoverageCheck(names, accounts, steps, buffers).assess();
}

}  // namespace mlog

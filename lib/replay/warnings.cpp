#include "replay/warnings.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <tuple>

#include "tf/allocators.h"
#include "tf/jax.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

Anomaly anomaly_of(DefectKind kind) {
  switch (kind) {
    case DefectKind::kDamagedRecords:
      return Anomaly::kDamagedRecords;
    case DefectKind::kTruncated:
      return Anomaly::kTruncated;
    case DefectKind::kUnreadInput:
      return Anomaly::kUnreadInput;
    case DefectKind::kOversizedLines:
      return Anomaly::kOversizedLines;
    case DefectKind::kInvalidSizes:
      return Anomaly::kInvalidSizes;
    case DefectKind::kUnknownRecords:
      return Anomaly::kUnknownRecords;
    case DefectKind::kAmbiguousRecords:
      return Anomaly::kAmbiguousRecords;
    case DefectKind::kMultipleProcesses:
      return Anomaly::kMultipleProcesses;
    case DefectKind::kUnmatchedStepMarker:
      return Anomaly::kUnmatchedStepMarker;
  }
  unreachable();
}

Warning& find_or_add(Warnings& warnings, Anomaly anomaly) {
  const auto earlier = std::ranges::find(warnings, anomaly, &Warning::anomaly);
  if (earlier != warnings.end()) return *earlier;
  return warnings.emplace_back(Warning{anomaly, 0});
}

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

struct Coverage {
  std::vector<AllocatorId> reported;
  Warnings warnings;
};

class CoverageCheck {
 public:
  explicit CoverageCheck(const Run& run)
      : names_(*run.names),
        accounts_(run.accounts.all),
        steps_(run.steps),
        buffers_(run.lifetimes.buffers),
        agent_(run.agent) {
    for (const Account& account : accounts_) all_ids_seen_ += account.ids.seen;
  }

  Coverage assess() {
    std::vector<AllocatorId> reported = allocators_to_report();
    for (const AllocatorId allocator : reported) assess_allocator(allocator);
    assess_xla();
    assess_jax();
    if (steps_.list.empty() && !steps_.only_builds_model && !reported.empty())
      warnings_.push_back({agent_.is_snapshot ? Anomaly::kSnapshot : Anomaly::kNoSteps});
    if (steps_.cover_little) warnings_.push_back({Anomaly::kPartialSteps, steps_.count()});
    note_folds();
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

  void assess_jax() {
    if (const auto count = std::ssize(agent_.computed_allocators)) {
      const bool follows_calls = !agent_.hooks_off.contains(std::string(kHookForJaxCalls));
      warnings_.push_back({follows_calls ? Anomaly::kComputedPeak : Anomaly::kLiveArraysOnly, count});
    }
    if (const std::set<std::string>& cached = agent_.programs_from_cache; !cached.empty())
      warnings_.push_back(
          {Anomaly::kCachedProgram, std::ssize(cached), seen::CachedPrograms{{cached.begin(), cached.end()}}});
  }

  void note_folds() {
    if (steps_.folded.empty()) return;
    seen::FoldedSteps folded{steps_.count(), 1, steps_.has_folded_piles, {}};
    int64_t count = 0;
    bool follows_whole = false;
    for (StepIndex index = 0; index < steps_.list.size(); ++index) {
      const Step& step = steps_.list[index];
      const bool is_whole = steps_.has_every_event(index);
      if (is_whole && !follows_whole) folded.whole.emplace_back(step.number, step.number);
      if (is_whole) folded.whole.back().second = step.number;
      if (!is_whole) count += step.count;
      folded.longest_run = std::max<int64_t>(folded.longest_run, step.count);
      follows_whole = is_whole;
    }
    warnings_.push_back({Anomaly::kFolded, count, std::move(folded)});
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
  const AgentReport& agent_;
  int64_t all_ids_seen_ = 0;
  Warnings warnings_;
};

void mark_lower_bounds(Accounts& accounts, const Warnings& warnings, const Names& names) {
  for (const Warning& warning : warnings) {
    const bool hides_memory = warning.anomaly == Anomaly::kLowCoverage || warning.anomaly == Anomaly::kUntracedXla ||
                              warning.anomaly == Anomaly::kUnsizedGrowth || warning.anomaly == Anomaly::kLiveArraysOnly;
    if (!hides_memory || std::holds_alternative<seen::OnlyLargeBuffers>(warning.particulars)) continue;
    for (const AllocatorId id : accounts.reported) {
      if (warning.concerns(names[id])) accounts.all[id.index].is_lower_bound = true;
    }
  }
}

// How often markers that mostly count in ones jump ahead.
int64_t count_marker_jumps(const std::deque<Span>& spans) {
  int64_t ones = 0;
  int64_t jumps = 0;
  std::optional<int64_t> before;
  for (const Span& span : spans) {
    if (span.kind != SpanKind::kMarker || !span.announced) continue;
    if (before && span.step_id > *before) {
      if (span.step_id - 1 == *before) {
        ++ones;
      } else {
        ++jumps;
      }
    }
    before = Step{.number = span.step_id, .id = {}, .count = span.count}.last_number();
  }
  // A job that prints every tenth step has lost none.
  if (jumps >= ones) return 0;
  return jumps;
}

// How many markers stand in bunches, with nothing between them.
int64_t count_bunched_markers(const std::deque<Span>& spans) {
  // A step or two may really be empty.
  constexpr int64_t kSmallestBunch = 3;
  int64_t bunched = 0;
  int64_t bunch = 1;
  for (size_t i = 1; i < spans.size(); ++i) {
    const bool adjoins = spans[i].kind == SpanKind::kMarker && spans[i - 1].kind == SpanKind::kMarker &&
                         spans[i].first == spans[i - 1].first + 1;
    if (!adjoins) bunch = 0;
    ++bunch;
    if (bunch == kSmallestBunch) bunched += kSmallestBunch;
    if (bunch > kSmallestBunch) ++bunched;
  }
  return bunched;
}

}  // namespace

void add_defect(Warnings& warnings, const Defect& defect) {
  Warning& warning = find_or_add(warnings, anomaly_of(defect.kind));
  warning.count += defect.count;
  append_detail(warning.defect_details, defect.detail);
}

void add_to_defects(Warnings& warnings, const Warning& found) {
  Warning& warning = find_or_add(warnings, found.anomaly);
  warning.count += found.count;
  warning.particulars = found.particulars;
}

void warn_if_unfinished(Warnings& warnings, const Capture& capture, std::optional<int64_t> records) {
  if (capture.finished() || has_warning(warnings, Anomaly::kTruncated)) return;
  const int signal = capture.end.value_or(CaptureEnd{}).signal;
  warnings.push_back({Anomaly::kTruncated, 1, seen::CutRecording{signal, records}});
}

void DefectWatch::on_notice(Notice notice) {
  if (const auto* defect = std::get_if<Defect>(&notice)) add_defect(warnings_, *defect);
  if (const auto* start = std::get_if<CaptureStart>(&notice)) last_capture_ = Capture{*start};
  if (const auto* end = std::get_if<CaptureEnd>(&notice); end != nullptr && last_capture_) last_capture_->end = *end;
  next_.on_notice(std::move(notice));
}

Warnings DefectWatch::warnings() const {
  Warnings all = warnings_;
  if (last_capture_) warn_if_unfinished(all, *last_capture_, std::nullopt);
  return all;
}

void assess_coverage(Run& run) {
  Coverage coverage = CoverageCheck(run).assess();
  run.accounts.reported = std::move(coverage.reported);
  for (const AllocatorId id : run.accounts.reported)
    run.accounts.all[id.index].is_computed = run.agent.computed_allocators.contains(id);
  mark_lower_bounds(run.accounts, coverage.warnings, *run.names);
  std::ranges::move(coverage.warnings, std::back_inserter(run.warnings));
}

void assess_markers(const Steps& steps, Warnings& warnings) {
  if (const int64_t jumps = count_marker_jumps(steps.spans)) warnings.push_back({Anomaly::kSkippedStepMarkers, jumps});
  const int64_t bunched = count_bunched_markers(steps.spans);
  const bool most_are_bunched = bunched * 2 > steps.count();
  if (most_are_bunched) warnings.push_back({Anomaly::kBufferedStepMarkers, bunched});
}

}  // namespace mlog

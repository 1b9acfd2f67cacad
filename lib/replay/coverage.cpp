#include "replay/coverage.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace mlog {
namespace {

// Fewer strays than this prove nothing, however short the log.
constexpr int64_t kFewStrays = 10;

// Gaps mean unlogged allocations only if a counter made the ids. Someone's own writer may count in hundreds,
// or use one counter for all allocators.
int64_t id_gaps(const IdCensus& ids, int64_t ids_on_all_allocators) {
  const bool some_out_of_sight = ids.inferred + ids.unmatched_frees > 0;
  const bool in_hundreds = ids.round_jumps > 2 && ids.consecutive + ids.round_jumps + 2 >= ids.seen;
  const bool from_counter =
      !in_hundreds && ids.consecutive >= kFewStrays && (some_out_of_sight || ids.consecutive * 2 >= ids.seen);
  const int64_t accounted_for = some_out_of_sight ? ids.seen : ids_on_all_allocators;
  return from_counter && ids.lowest > 0 ? std::max<int64_t>(0, ids.highest - ids.lowest - (accounted_for - 1)) : 0;
}

// Buffers of unknown size that outlive the steps. A cache has them too, but only from recent steps.
int64_t unsized_pile(const Run& run, AllocatorId allocator) {
  const std::vector<Step>& steps = run.steps.list;
  if (steps.size() < kStepsForVerdict) return 0;
  std::array<int64_t, 4> by_quarter{};
  std::vector<bool> drawn_in(steps.size());
  for (const Buffer& buffer : run.buffers) {
    if (buffer.origin != Origin::kUnsized || buffer.allocator != allocator || buffer.freed_span < steps.back().span)
      continue;
    const std::optional<StepIndex> step = run.steps.index_at(buffer.owner);
    if (!step || *step < 1 || *step + 1 == steps.size()) continue;
    if (!drawn_in[*step]) ++by_quarter.at(*step * by_quarter.size() / steps.size());
    drawn_in[*step] = true;
  }
  const auto [first, second, third, fourth] = by_quarter;
  const bool steady = std::min({second, third, fourth}) > 0 && (first + second) * 3 >= third + fourth;
  return steady ? first + second + third + fourth : 0;
}

int64_t unlogged_allocations(const Account& account) { return std::max(account.ids.unmatched_frees, account.ids.gaps); }

bool lacks_coverage(const Account& account) {
  return !account.traced && unlogged_allocations(account) >= kFewStrays &&
         unlogged_allocations(account) > account.ids.seen;
}

// XLA called straight from Python logs nothing at all; inside a tf.function, its results at least show.
void assess_xla(Run& run) {
  const bool calls_logged = std::ranges::any_of(
      run.spans, [](const Span& span) { return span.kind == SpanKind::kCall || span.kind == SpanKind::kSession; });
  if (calls_logged) {
    run.warnings.push_back({Anomaly::kUntracedXla, 1, "the job uses XLA"});
  } else if (!has(run.warnings, Anomaly::kLowCoverage)) {
    run.warnings.push_back(
        {Anomaly::kLowCoverage, 1, "the job runs in XLA, and none of those allocations is in the log"});
  }
}

void assess_allocator(Run& run, AllocatorId allocator) {
  const Account& account = run.account(allocator);
  const std::string& name = (*run.names)[allocator];
  const auto warn = [&](Anomaly anomaly, int64_t count, std::string detail) {
    run.warnings.push_back({anomaly, count, std::move(detail), name});
  };
  if (lacks_coverage(account)) {
    const int64_t unlogged = unlogged_allocations(account);
    warn(Anomaly::kLowCoverage, unlogged,
         fmt::format("most allocations on {} are not in the log: at least {}, against {} that are", name,
                     with_commas(unlogged), with_commas(account.ids.seen)));
  } else if (!account.has_buffers) {
    warn(Anomaly::kNoAllocationIds, account.allocations, fmt::format("{} gives no allocation ids", name));
  } else if (account.mostly_without_ids()) {
    warn(Anomaly::kNoAllocationIds, account.ids.without_id, fmt::format("most of what {} allocates has no id", name));
  } else if (const int64_t steps = unsized_pile(run, allocator)) {
    warn(Anomaly::kUnsizedGrowth, steps,
         fmt::format("buffers of unknown size pile up on {}: {} each drew some that were freed only at exit", name,
                     count_of(steps, "step")));
  }
  if (account.estimated_sizes > 0) {
    warn(Anomaly::kEstimatedSizes, account.estimated_sizes,
         fmt::format("{} on {}", count_of(account.estimated_sizes, "estimated size"), name));
  }
}

void note_strays(Run& run) {
  IdCensus total;
  int64_t gaps = 0;
  for (const Account& account : run.accounts) {
    total.unmatched_frees += account.ids.unmatched_frees;
    total.without_id += account.ids.without_id;
    total.collisions += account.ids.collisions;
    if (!account.traced) gaps += std::min(account.ids.gaps, kMaxBytes - gaps);
  }
  const auto note = [&](Anomaly anomaly, int64_t count, std::string_view noun, std::string_view rest) {
    if (count > 0) run.warnings.push_back({anomaly, count, count_of(count, noun).append(rest)});
  };
  note(Anomaly::kUnmatchedFrees, total.unmatched_frees, "unmatched free", "");
  note(Anomaly::kRecordsWithoutId, total.without_id, "record", " without an id");
  note(Anomaly::kIdGaps, gaps, "unlogged allocation", "");
  note(Anomaly::kIdCollisions, total.collisions, "id collision", "");
}

void assess_steps(Run& run) {
  if (run.steps.list.empty() && !run.allocators.empty())
    run.warnings.push_back({Anomaly::kNoSteps, 1, "the log shows no steps"});

  if (const int64_t jumps = count_marker_jumps(run.spans)) {
    run.warnings.push_back(
        {Anomaly::kSkippedStepMarkers, jumps, "the step numbers jump ahead in " + count_of(jumps, "place")});
  }
  const int64_t bunched = count_bunched_markers(run.spans);
  if (bunched * 2 > std::ssize(run.steps.list)) {
    run.warnings.push_back(
        {Anomaly::kBufferedStepMarkers, bunched,
         fmt::format("{} arrived in bunches, with no records between them", count_of(bunched, "step marker"))});
  }
}

}  // namespace

void assess_coverage(Run& run) {
  int64_t ids_seen = 0;
  for (const Account& account : run.accounts) ids_seen += account.ids.seen;
  for (Account& account : run.accounts) account.ids.gaps = id_gaps(account.ids, ids_seen);
  bool compiled_with_xla = false;
  bool traced = false;
  for (uint32_t i = 0; i < run.accounts.size(); ++i) {
    const Account& account = run.accounts[i];
    const std::string& name = (*run.names)[AllocatorId{i}];
    const bool xla = name == "xla_compilation";
    compiled_with_xla = compiled_with_xla || (xla && account.ids.without_id > 0);
    traced = traced || account.traced || account.reported_peak;
    // The ScopedAllocator's fields are slices of a buffer that is counted already.
    const bool holds_no_memory = xla || contains(name, "_field_");
    if (account.has_buffers || lacks_coverage(account) || (account.allocations > 0 && !holds_no_memory)) {
      run.allocators.push_back(AllocatorId{i});
    }
  }
  std::ranges::sort(run.allocators, [&](AllocatorId a, AllocatorId b) {
    return std::tie(run.account(b).peak, (*run.names)[a]) < std::tie(run.account(a).peak, (*run.names)[b]);
  });
  for (const AllocatorId allocator : run.allocators) assess_allocator(run, allocator);
  if (compiled_with_xla && !traced) assess_xla(run);
  assess_steps(run);
  note_strays(run);
}

}  // namespace mlog

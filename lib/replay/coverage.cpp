#include "replay/coverage.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace mlog {
namespace {

// Fewer strays than this prove nothing, however short the log.
constexpr int64_t kFewStrays = 10;

// Gaps mean unlogged allocations only if a counter made the ids. Someone's own writer may count in hundreds.
int64_t id_gaps(const IdCensus& ids) {
  const bool some_out_of_sight = ids.inferred + ids.unmatched_frees > 0;
  const bool from_counter = ids.consecutive * 2 >= ids.seen || (ids.consecutive >= kFewStrays && some_out_of_sight);
  return from_counter && ids.lowest > 0 ? std::max<int64_t>(0, ids.highest - ids.lowest - (ids.seen - 1)) : 0;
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

bool lacks_coverage(const Account& account) {
  const int64_t unlogged = std::max(account.ids.unmatched_frees, id_gaps(account.ids));
  return !account.traced && unlogged >= kFewStrays && unlogged > account.ids.seen;
}

void assess_allocator(Run& run, AllocatorId allocator) {
  const Account& account = run.account(allocator);
  const std::string& name = (*run.names)[allocator];
  const auto warn = [&](Anomaly anomaly, int64_t count, std::string detail) {
    run.warnings.push_back({anomaly, count, std::move(detail), name});
  };
  if (lacks_coverage(account)) {
    const int64_t unlogged = std::max(account.ids.unmatched_frees, id_gaps(account.ids));
    warn(Anomaly::kLowCoverage, unlogged,
         fmt::format("most allocations on {} are not in the log: at least {}, against {} that are", name,
                     with_commas(unlogged), with_commas(account.ids.seen)));
  } else if (!account.has_buffers) {
    warn(Anomaly::kNoAllocationIds, account.allocations, fmt::format("{} gives no allocation ids", name));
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
    if (!account.traced) gaps += std::min(id_gaps(account.ids), kMaxBytes - gaps);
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

  const int64_t bunched = count_bunched_markers(run.spans);
  if (bunched * 2 > std::ssize(run.steps.list)) {
    run.warnings.push_back(
        {Anomaly::kBufferedStepMarkers, bunched,
         fmt::format("{} arrived in bunches, with no records between them", count_of(bunched, "step marker"))});
  }
}

}  // namespace

void assess_coverage(Run& run) {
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
  if (compiled_with_xla && !traced) run.warnings.push_back({Anomaly::kUntracedXla, 1, "the job uses XLA"});
  assess_steps(run);
  note_strays(run);
}

}  // namespace mlog

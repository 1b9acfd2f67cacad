#include "view/forecast_runs.h"

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "view/filters.h"
#include "view/forecast_words.h"
#include "view/name_words.h"
#include "view/questions.h"

namespace mlog {
namespace {

int64_t batch_of(const RunAtBatch& given) {
  if (given.batch) return *given.batch;
  const std::optional<int64_t> seen = batch_size_of(given.log.run.inside, given.log.run.steps);
  if (!seen || *seen > kLargestBatch) {
    throw Error("{} does not show its batch size. Give each run's with --batch-sizes, as in --batch-sizes 8,32.",
                given.log.name);
  }
  return *seen;
}

// A host's pool beside a GPU may be the larger, but is not the one that runs out.
std::string main_allocator_of(const ReplayedLog& log) {
  const std::vector<std::string> names = log.run.accounts.list_names(log.names());
  if (names.empty()) throw Error("{} shows no allocations. Record it again, with no options.", log.name);
  for (const std::string& name : names) {
    if (allocator_traits(name).on_device()) return name;
  }
  return names.front();
}

AllocatorId usable_allocator(const ReplayedLog& log, const std::string& name) {
  const Run& run = log.run;
  const std::optional<AllocatorId> allocator = run.accounts.find(name, log.names());
  if (!allocator) {
    throw Error("{}: {}. Record both runs in the same way.", log.name,
                describe_missing_allocator(name, run.accounts.list_names(log.names())));
  }
  if (run.accounts[*allocator].is_lower_bound || !run.accounts[*allocator].has_buffers) {
    throw Error("{} misses much of the memory on {}. Capture the run with `memlog record`.", log.name,
                short_allocator_name(name));
  }
  if (has_warning(run.warnings, Anomaly::kMultipleProcesses)) {
    throw Error("{} blends several processes. Pick one with --lines, or capture the run with `memlog record`.",
                log.name);
  }
  const bool ended_early = !failures_of(run).empty() || run.truncated() ||
                           (run.capture && run.capture->end && run.capture->end->exit_code != 0 &&
                            run.capture->end->stopped_after_steps == 0);
  if (ended_early && run.steps.list.size() < 2) {
    throw Error(
        "{} ends before its first step is over, so it does not show a whole one. Record a batch size that runs.",
        log.name);
  }
  return *allocator;
}

struct RunToMatch {
  std::string name;
  AllocatorId allocator;
  MeasuredRun measured;
};

RunToMatch prepare(const RunAtBatch& given, int64_t batch, const std::string& allocator_name) {
  const Run& run = given.log.run;
  const AllocatorId allocator = usable_allocator(given.log, allocator_name);
  // The first step, and one like all the others.
  constexpr size_t kStepsNeeded = 2;
  if (given.allocations.ends_within(kStepsNeeded, allocator, run.steps)) {
    throw Error(
        "{} makes over {} buffers before its third step, which is more than a forecast replays. Record it with less "
        "data to prepare.",
        given.log.name, with_commas(AllocationLog::kMostBuffers));
  }
  return {given.log.name,
          allocator,
          {*run.names, run.steps, run.inside, role_judge_of(run), given.allocations.buffers_on(allocator), batch}};
}

std::vector<SizeMatch> match_or_refuse(const RunToMatch& small, const RunToMatch& large) {
  const BatchPair batches{small.measured.batch, large.measured.batch};
  std::vector<SizeMatch> matches = match_sizes(small.measured.sizes(), large.measured.sizes(), batches);
  if (const std::optional<Mismatch> mismatch = find_mismatch(small.measured, large.measured, matches)) {
    throw Error("{}", describe_mismatch(*mismatch, small.name, large.name, batches));
  }
  return matches;
}

}  // namespace

ModelledRuns model_runs(std::span<const RunAtBatch> runs, const std::optional<std::string>& allocator) {
  std::vector<int64_t> batches;
  std::map<int64_t, const RunAtBatch*> by_batch;
  for (const RunAtBatch& run : runs) {
    batches.push_back(batch_of(run));
    const auto [other, added] = by_batch.emplace(batches.back(), &run);
    if (added) continue;
    throw Error(
        "{} and {} have the same batch size, {}. Give one run of each size, or correct them with --batch-sizes.",
        other->second->log.name, run.log.name, batches.back());
  }
  const auto [large_batch, largest] = *by_batch.rbegin();
  by_batch.erase(large_batch);
  const auto [small_batch, second] = *by_batch.rbegin();
  by_batch.erase(small_batch);

  const std::string name = allocator ? *allocator : main_allocator_of(largest->log);
  const RunToMatch large = prepare(*largest, large_batch, name);
  for (const auto& [batch, run] : by_batch) match_or_refuse(prepare(*run, batch, name), large);
  const RunToMatch small = prepare(*second, small_batch, name);
  return {BatchModel(small.measured, large.measured, match_or_refuse(small, large)),
          std::move(batches),
          {small_batch, large_batch},
          &largest->log,
          large.allocator};
}

}  // namespace mlog

#include "forecast/words.h"

#include <fmt/format.h>

#include <map>

#include "answer/labels.h"
#include "base/error.h"
#include "base/text.h"
#include "base/variant.h"
#include "oom/diagnosis.h"
#include "session/session.h"
#include "steps/steps.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

// More digits would claim a precision that a forecast lacks.
int64_t to_three_digits(int64_t number) {
  int64_t unit = 1;
  while (number / unit >= 1000) unit *= 10;
  return number / unit * unit;
}

std::string example_of(const std::string& kernel) {
  if (kernel.empty()) return "";
  return ", such as " + short_kernel_name(kernel);
}

// Why the runs with these names give no forecast. `small` is the one with the smaller batch.
std::string describe_mismatch(const Mismatch& mismatch, const std::string& small, const std::string& large,
                              const BatchPair& batches) {
  const auto differ = [&](const std::string& how) {
    return fmt::format(
        "{} and {} are not the same program: {}. Record one script twice, and change only the batch size.", small,
        large, how);
  };
  const std::string check_sizes =
      fmt::format("Check that their batches are {} and {}, as --batch-sizes can say", batches.small, batches.large);
  return std::visit(
      Overloaded{
          [&](const mismatch::OtherVariables& variables) {
            return differ(fmt::format("their variables take {} and {}", format_size(variables.small),
                                      format_size(variables.large)));
          },
          [&](const mismatch::OtherKernels& kernels) {
            return differ(fmt::format("{:.0f}% of what {} allocates comes from kernels that the other lacks{}",
                                      100 * kernels.share, kernels.in_larger ? large : small,
                                      example_of(kernels.kernel)));
          },
          [&](const mismatch::OtherKeptMemory& kept) {
            return differ(
                fmt::format("they keep {} and {} between steps", format_size(kept.small), format_size(kept.large)));
          },
          [&](const mismatch::OtherSizes& sizes) {
            const std::string how = fmt::format("{:.0f}% of the bytes neither stay the same nor follow the batch{}",
                                                100 * sizes.share, example_of(sizes.kernel));
            return fmt::format("{} and {} are not the same program at these batch sizes: {}. {}.", small, large, how,
                               check_sizes);
          },
          [&](const mismatch::NothingFollowsBatch&) {
            return fmt::format("no buffer grows with the batch size from {} to {}. {}.", small, large, check_sizes);
          },
          [&](const mismatch::InputsOutgrowBatch&) {
            return fmt::format("the inputs grow faster than the batch size from {} to {}. {}.", small, large,
                               check_sizes);
          },
      },
      mismatch);
}

int64_t batch_of(const RunAtBatch& given) {
  if (given.batch) return *given.batch;
  const std::optional<int64_t> seen = batch_size_of(given.session->run());
  if (!seen || *seen > kLargestBatch) {
    throw Error("{} does not show its batch size. Give each run's with --batch-sizes, as in --batch-sizes 8,32.",
                given.session->name());
  }
  return *seen;
}

// A host's pool beside a GPU may be the larger, but is not the one that runs out.
std::string main_allocator_of(const Session& session) {
  const std::vector<std::string> names = session.run().accounts.list_names(session.names());
  if (names.empty()) throw Error("{} shows no allocations. Record it again, with no options.", session.name());
  for (const std::string& name : names) {
    if (allocator_traits(name).on_device()) return name;
  }
  return names.front();
}

AllocatorId usable_allocator(const Session& session, const std::string& name) {
  const Run& run = session.run();
  const std::optional<AllocatorId> allocator = run.accounts.find(name, session.names());
  if (!allocator) {
    throw Error("{}: {}. Record both runs in the same way.", session.name(),
                describe_missing_allocator(name, run.accounts.list_names(session.names())));
  }
  if (run.accounts[*allocator].is_lower_bound || !run.accounts[*allocator].has_buffers) {
    throw Error("{} misses much of the memory on {}. Capture the run with `memlog record`.", session.name(),
                short_allocator_name(name));
  }
  if (has_warning(run.warnings, Anomaly::kMultipleProcesses)) {
    throw Error("{} blends several processes. Pick one with --lines, or capture the run with `memlog record`.",
                session.name());
  }
  const bool ended_early = !failures_of(session).empty() || run.truncated() ||
                           (run.capture && run.capture->end && run.capture->end->exit_code != 0 &&
                            run.capture->end->stopped_after_steps == 0);
  if (ended_early && run.steps.list.size() < 2) {
    throw Error(
        "{} ends before its first step is over, so it does not show a whole one. Record a batch size that runs.",
        session.name());
  }
  for (const Diagnosis& failure : failures_of(session)) {
    if (!failure.run.begins_phase) continue;
    throw Error("{} ran out of memory in {}, so it does not show how high that goes. Record a batch size that runs.",
                session.name(), describe_phase(run.steps.phases, failure.run.phase));
  }
  return *allocator;
}

// The phase of the peak, if it begins only after this time.
std::optional<PhaseIndex> higher_phase_after(Time time, const Run& run, AllocatorId allocator) {
  const PhaseIndex phase = run.steps.phases.at(run.accounts[allocator].peak.span);
  if (phase == kNoPhase || run.accounts[allocator].peak.time <= time) return std::nullopt;
  const std::vector<Round>& rounds = run.steps.phases[phase].rounds;
  if (!rounds.empty() && rounds.front().time.last <= time) return std::nullopt;
  return phase;
}

struct RunToMatch {
  std::string name;
  AllocatorId allocator;
  MeasuredRun measured;
};

RunToMatch prepare(const RunAtBatch& given, int64_t batch, const std::string& allocator_name) {
  const Run& run = given.session->run();
  const AllocationLog& allocations = *given.session->observer<AllocationLog>();
  const AllocatorId allocator = usable_allocator(*given.session, allocator_name);
  // The first step, and one like all the others.
  constexpr size_t kStepsNeeded = 2;
  if (const Steps& steps = run.steps; !steps.folded.empty()) {
    const Time needed = steps.list.size() > kStepsNeeded ? steps.start_of(kStepsNeeded) - 1 : kNever;
    if (!steps.has_every_event({0, needed}) || higher_phase_after(allocations.end_on(allocator), run, allocator)) {
      throw Error("{} is folded, and lacks events that a forecast replays. Record the job with --stop-after 20.",
                  given.session->name());
    }
  }
  if (allocations.ends_within(kStepsNeeded, allocator, run.steps)) {
    throw Error(
        "{} makes over {} buffers before its third step, which is more than a forecast replays. Record it with less "
        "data to prepare.",
        given.session->name(), with_commas(AllocationLog::kMostBuffers));
  }
  if (const std::optional<PhaseIndex> phase = higher_phase_after(allocations.end_on(allocator), run, allocator)) {
    throw Error(
        "{} peaks in {}, after the {} buffers that a forecast replays. Record it with --stop-after 20, or with less "
        "data.",
        given.session->name(), describe_phase(run.steps.phases, *phase), with_commas(AllocationLog::kMostBuffers));
  }
  return {given.session->name(),
          allocator,
          {*run.names, run.steps, run.agent, role_judge_of(*given.session), allocations.buffers_on(allocator), batch}};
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

std::string describe_leak_forecast(const LeakForecast& forecast, const Names& names) {
  const std::string holder =
      forecast.allocator ? short_allocator_name(names[*forecast.allocator]) : "the process's RSS";
  const std::string limit = format_size(forecast.limit.value());
  const int64_t step = forecast.fails_at_step.value();
  if (step <= forecast.last_step)
    return fmt::format("With a limit of {} on {}, this run would have failed in step {}.", limit, holder,
                       with_commas(step));
  const int64_t rounded = std::max(to_three_digits(step), forecast.last_step + 1);
  const std::string reason = forecast.is_limit_of_machine
                                 ? fmt::format("the {} of RAM of its machine or container will be full", limit)
                                 : fmt::format("{} has a limit of {}", holder, limit);
  return fmt::format("{} it fails at about step {}, in another {}: {}.",
                     forecast.may_stop ? "At this rate, if it goes on," : "At this rate", with_commas(rounded),
                     count_of(rounded - forecast.last_step, "step"), reason);
}

std::string describe_forecast_basis(const Steps& steps) {
  return fmt::format("This is a forecast from {}, not a measurement.", count_of(steps.count(), "step"));
}

ModelledRuns model_runs(std::span<const RunAtBatch> runs, const std::optional<std::string>& allocator) {
  std::vector<int64_t> batches;
  std::map<int64_t, const RunAtBatch*> by_batch;
  for (const RunAtBatch& run : runs) {
    batches.push_back(batch_of(run));
    const auto [other, added] = by_batch.emplace(batches.back(), &run);
    if (added) continue;
    throw Error(
        "{} and {} have the same batch size, {}. Give one run of each size, or correct them with --batch-sizes.",
        other->second->session->name(), run.session->name(), batches.back());
  }
  const auto [large_batch, largest] = *by_batch.rbegin();
  by_batch.erase(large_batch);
  const auto [small_batch, second] = *by_batch.rbegin();
  by_batch.erase(small_batch);

  const std::string name = allocator ? *allocator : main_allocator_of(*largest->session);
  const RunToMatch large = prepare(*largest, large_batch, name);
  for (const auto& [batch, run] : by_batch) match_or_refuse(prepare(*run, batch, name), large);
  const RunToMatch small = prepare(*second, small_batch, name);
  return {BatchModel(small.measured, large.measured, match_or_refuse(small, large)),
          std::move(batches),
          {small_batch, large_batch},
          largest->session.get(),
          large.allocator};
}

}  // namespace mlog

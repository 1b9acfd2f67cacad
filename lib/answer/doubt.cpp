#include "answer/doubt.h"

#include <fmt/format.h>

#include <algorithm>

#include "answer/labels.h"
#include "answer/warning_words.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/variant.h"

namespace mlog {
namespace {

std::optional<Doubt> doubt_from_warnings(const Run& run, const std::optional<std::string>& allocator,
                                         bool needs_steps) {
  for (const Warning& warning : run.warnings) {
    if (!warning.concerns(allocator)) continue;
    const bool spoils_steps = warning.anomaly == Anomaly::kBufferedStepMarkers || warning.anomaly == Anomaly::kSnapshot;
    if (warning.severity() == Severity::kUntrusted || (needs_steps && spoils_steps)) {
      return doubt::UntrustedLog{warning};
    }
  }
  return std::nullopt;
}

// By the names that the agent gives them.
std::optional<Doubt> doubt_from_hooks(const Run& run, const Pattern& needed) {
  for (const std::string& hook : run.agent.hooks_off) {
    if (needed.found_in(hook)) return doubt::HookOff{hook};
  }
  return std::nullopt;
}

using namespace std::string_view_literals;

std::string count_of_steps(size_t steps) { return count_of(static_cast<int64_t>(steps), "step"); }

std::string describe_too_few_steps(const doubt::TooFewSteps& few) {
  if (few.only_builds_model) return "the job got no further than building its model";
  if (few.steps == 0) return "the log shows no steps, and too few allocations to go by";
  return fmt::format("the log has {}, and a verdict takes {}", count_of_steps(few.steps), kStepsForVerdict);
}

std::string describe_unclear_rise(const doubt::UnclearRise& rise) {
  std::string holder = short_kernel_name(rise.kernel);
  if (rise.kernels > 1) holder += " and " + count_of(static_cast<int64_t>(rise.kernels) - 1, "other kernel");
  return fmt::format("the memory held by {} rose by {}, and may not have levelled off", holder, format_size(rise.rise));
}

std::string describe_late_pile(const doubt::PileAfterLastStep& pile) {
  std::string text = fmt::format("results of {} pile up after the last step, to {}", at_place(pile.kernel, pile.place),
                                 format_size(pile.bytes));
  if (pile.held_by) text += fmt::format(" held by `{}`", *pile.held_by);
  return text;
}

std::string describe_unclear_host_rise(doubt::UnclearHostRise host) {
  if (host.rise == 0) return "the run is too short to tell whether the process's RSS grows";
  return fmt::format("the process's RSS rose by {} late in the run, and may not have levelled off",
                     format_size(host.rise));
}

constexpr std::string_view kMarkTheSteps =
    "If its loop is eager or XLA, capture it with `memlog record`, or print a line in each step and name it with "
    "--step-marker.";

std::string_view remedy_for_short_run(bool needs_marker) {
  if (needs_marker) return kMarkTheSteps;
  return "Run the job for longer.";
}

const Warning* warning_behind(const Doubt& why) {
  return std::visit(
      [](const auto& reason) -> const Warning* {
        if constexpr (requires { reason.warning; }) return &reason.warning;
        return nullptr;
      },
      why);
}

}  // namespace

template struct CompiledOnce<AnyDoubt>;

std::optional<Doubt> doubt_about_peak(const Run& run, const std::optional<std::string>& allocator, size_t warm_up) {
  if (auto found = doubt_from_warnings(run, allocator, warm_up > 0)) return found;
  std::optional<AllocatorId> id;
  if (allocator) id = run.accounts.find(*allocator, *run.names);
  if (!id) return doubt::NoSuchAllocator{allocator, run.accounts.list_names(*run.names)};
  const Account& account = run.accounts[*id];
  if (!account.has_buffers || account.mostly_without_ids()) return doubt::NoAllocationIds{(*run.names)[*id]};
  if (warm_up > 0 && doubt_about_loops(run)) return doubt_about_loops(run);
  const auto steps = static_cast<size_t>(run.steps.count());
  if (warm_up > 0 && warm_up >= steps) return doubt::AllWarmUp{warm_up, steps};
  return std::nullopt;
}

std::optional<Doubt> doubt_about_growth(const Run& run, const std::optional<std::string>& allocator) {
  if (auto found = doubt_from_warnings(run, allocator, true)) return found;
  bool found_allocator = false;
  for (const AllocatorId id : run.accounts.reported) {
    if (allocator && (*run.names)[id] != *allocator) continue;
    const bool is_blind = run.accounts[id].mostly_without_ids() || (allocator && !run.accounts[id].has_buffers);
    if (is_blind) return doubt::NoAllocationIds{(*run.names)[id]};
    found_allocator = true;
  }
  if (!found_allocator) return doubt::NoSuchAllocator{allocator, run.accounts.list_names(*run.names)};
  if (auto found = doubt_about_loops(run)) return found;
  if (auto found = doubt_about_training(run)) return found;
  if (run.steps.basis() != Basis::kNone) return std::nullopt;
  const bool needs_marker = !run.steps.cover_run() || run.steps.source == StepSource::kEachCall;
  return doubt::TooFewSteps{run.steps.list.size(), needs_marker, run.steps.only_builds_model, run.input.is_profile};
}

std::optional<Doubt> doubt_about_loops(const Run& run) {
  static const Pattern needed("^(eager ops|function calls|loops|holders|Keras's (loops|.* batches))$");
  const StepSource source = run.steps.source;
  if (source == StepSource::kMarkers || source == StepSource::kStepKernel) return std::nullopt;
  return doubt_from_hooks(run, needed);
}

std::optional<Doubt> doubt_about_host(const Run& run) {
  static const Pattern needed("^host memory$");
  return doubt_from_hooks(run, needed);
}

std::optional<Doubt> doubt_about_training(const Run& run) {
  const Phase* loop = run.steps.phases.main_loop();
  if (!run.was_stopped() || loop == nullptr || loop->trains || run.steps.phases.never_trains) return std::nullopt;
  return doubt::StoppedBeforeTraining{};
}

std::string describe_doubt(const Doubt& why) {
  return std::visit(
      Overloaded{
          [](const doubt::UntrustedLog& log) { return warning_detail(log.warning); },
          [](const doubt::LostInput& log) { return warning_detail(log.warning); },
          [](const doubt::UnusableLog& log) { return log.error; },
          [](const doubt::NoSuchAllocator& none) { return describe_missing_allocator(none.wanted, none.known); },
          [](const doubt::NotInBaseline& own) { return "the baseline has no allocator '" + own.allocator + "'"; },
          [](const doubt::NoAllocationIds& blind) { return blind.allocator + " gives no allocation ids"; },
          [](doubt::NoBuffers) { return std::string("the log shows no buffers"); },
          [](doubt::TooFewSteps few) { return describe_too_few_steps(few); },
          [](doubt::AllWarmUp all) {
            return fmt::format("--warmup {} leaves none of the log's {}", all.warm_up, count_of_steps(all.steps));
          },
          [](const doubt::PileWithoutFrees& pile) { return describe_pile_without_frees(pile.kernel); },
          [](const doubt::PileAfterLastStep& pile) { return describe_late_pile(pile); },
          [](const doubt::UnclearRise& rise) { return describe_unclear_rise(rise); },
          [](doubt::NoRateWithoutSteps) {
            return std::string("memory leaks, but there are no steps to give it a rate");
          },
          [](const doubt::PeakIsLowerBound& low) {
            if (low.warning.anomaly != Anomaly::kUntracedXla)
              return warning_detail(low.warning) + ", so the real peak is higher";
            return std::string("the job uses XLA, whose memory is not in this log, so the real peak is higher");
          },
          [](doubt::UnplacedPeak peak) {
            return fmt::format(
                "the allocator's own peak of {} is over the limit, and the log does not show that this was only during "
                "the warm-up",
                format_size(peak.reported));
          },
          [](doubt::BaselineLacksOwnPeak peak) {
            return fmt::format("the allocator's own peak of {} is over the limit, and the baseline has no such figure",
                               format_size(peak.reported));
          },
          [](const doubt::JobFailed& job) { return warning_detail(job.warning); },
          [](doubt::NoHostSamples) { return std::string("the log has no samples of the process's RSS"); },
          [](doubt::UnclearHostRise host) { return describe_unclear_host_rise(host); },
          [](doubt::CacheOfUnknownSize cache) {
            return fmt::format("a dataset's cache has taken {} so far, and the dataset does not say how long it is",
                               format_size(cache.bytes));
          },
          [](const doubt::HookOff& off) { return fmt::format("the agent's hook for {} was off", off.hook); },
          [](doubt::StoppedBeforeTraining) { return std::string("--stop-after ended the job before it trained"); },
      },
      why);
}

std::string_view remedy_for(const Doubt& why) {
  constexpr std::string_view kNone;
  constexpr std::string_view kAllowIt = "Give --allow-truncated to judge what is there.";
  return std::visit(
      Overloaded{
          [&](const doubt::LostInput&) { return kAllowIt; },
          [](const doubt::JobFailed&) {
            return "Fix the job first. With --allow-truncated, the part that ran may pass."sv;
          },
          [](const doubt::NotInBaseline&) { return "Save a new one with --save-baseline."sv; },
          [](const doubt::BaselineLacksOwnPeak&) { return "Save a new one with --save-baseline."sv; },
          [](const doubt::NoAllocationIds&) { return "Pick another with --allocator."sv; },
          [](const doubt::TooFewSteps& few) -> std::string_view {
            if (few.is_profile) return "Profile more steps, each inside a `tf.profiler.experimental.Trace`.";
            if (few.only_builds_model) return "Record a run that gets to its steps.";
            return remedy_for_short_run(few.needs_marker);
          },
          [](const doubt::UnclearRise& rise) { return remedy_for_short_run(rise.needs_marker); },
          [](const doubt::NoRateWithoutSteps&) { return kMarkTheSteps; },
          [](const doubt::PeakIsLowerBound& low) {
            if (low.warning.anomaly == Anomaly::kLiveArraysOnly) return "Limit the process with --max-rss instead."sv;
            return "Capture the run with `memlog record`."sv;
          },
          [](const doubt::UnplacedPeak&) { return "Capture the run with `memlog record`, or leave out --warmup."sv; },
          [](const doubt::NoHostSamples&) { return "`memlog record` takes them, in a Python job."sv; },
          [](const doubt::UnclearHostRise&) { return remedy_for_short_run(false); },
          [](const doubt::CacheOfUnknownSize&) { return "Record until the second epoch, when it is full."sv; },
          [](const doubt::HookOff&) { return "Its warning has the cause. Record again without that."sv; },
          [](const doubt::StoppedBeforeTraining&) {
            return "Record without --stop-after, or name the steps with --step-marker."sv;
          },
          [&](const doubt::UntrustedLog&) { return kNone; },
          [&](const doubt::UnusableLog&) { return kNone; },
          [&](const doubt::NoSuchAllocator&) { return kNone; },
          [&](const doubt::NoBuffers&) { return kNone; },
          [&](const doubt::AllWarmUp&) { return kNone; },
          [&](const doubt::PileWithoutFrees&) { return kNone; },
          [](const doubt::PileAfterLastStep&) {
            return "To judge that part of the job, name its loop with --step-marker or --step-kernel."sv;
          },
      },
      why);
}

std::string reason_to_decline(const Doubt& why) {
  std::string text = describe_doubt(why);
  if (std::holds_alternative<doubt::UnusableLog>(why)) return text;
  if (const Warning* warning = warning_behind(why)) text += fmt::format(" [{}]", warning_code(*warning));
  text += ".";
  if (const std::string_view remedy = remedy_for(why); !remedy.empty()) text.append(" ").append(remedy);
  return text;
}

}  // namespace mlog

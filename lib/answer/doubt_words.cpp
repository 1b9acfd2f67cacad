#include "answer/doubt_words.h"

#include <fmt/format.h>

#include "answer/labels.h"
#include "answer/warning_words.h"
#include "base/variant.h"
#include "base/text.h"
#include "session/selection.h"

namespace mlog {
namespace {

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
          [](const doubt::PeakIsLowerBound&) {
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
            if (few.only_builds_model) return "Record a run that gets to its steps.";
            return remedy_for_short_run(few.needs_marker);
          },
          [](const doubt::UnclearRise& rise) { return remedy_for_short_run(rise.needs_marker); },
          [](const doubt::NoRateWithoutSteps&) { return kMarkTheSteps; },
          [](const doubt::PeakIsLowerBound&) { return "Capture the run with `memlog record`."sv; },
          [](const doubt::UnplacedPeak&) { return "Capture the run with `memlog record`, or leave out --warmup."sv; },
          [](const doubt::NoHostSamples&) { return "`memlog record` takes them, in a Python job."sv; },
          [](const doubt::UnclearHostRise&) { return remedy_for_short_run(false); },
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

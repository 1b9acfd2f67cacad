#include "view/doubt_words.h"

#include <fmt/format.h>

#include "base/overloaded.h"
#include "base/text.h"
#include "view/filters.h"
#include "view/warning_words.h"

namespace mlog {
namespace {

std::string count_of_steps(size_t steps) { return count_of(static_cast<int64_t>(steps), "step"); }

std::string describe_too_few_steps(size_t steps) {
  if (steps == 0) return "the log shows no steps";
  return fmt::format("the log has {}, and a verdict takes {}", count_of_steps(steps), kStepsForVerdict);
}

std::string decline_for_too_few_steps(size_t steps) {
  const std::string fact =
      fmt::format("the log has {}, and a leak verdict takes {}.", count_of_steps(steps), kStepsForVerdict);
  if (steps == 0) return fact + " Record it with --step-marker, if its loop ran at all.";
  return fact + " Run the job for longer.";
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
          [](doubt::TooFewSteps few) { return describe_too_few_steps(few.steps); },
          [](doubt::AllWarmUp all) {
            return fmt::format("--warmup {} leaves none of the log's {}", all.warm_up, count_of_steps(all.steps));
          },
          [](const doubt::PileWithoutFrees& pile) { return describe_pile_without_frees(pile.kernel); },
          [](const doubt::PileAfterLastStep& pile) {
            return "results of " + pile.kernel + " pile up after the last step (--step-kernel judges those calls)";
          },
      },
      why);
}

std::string reason_to_decline(const Doubt& why) {
  const std::string fact = describe_doubt(why);
  return std::visit(
      Overloaded{
          [&](const doubt::UntrustedLog& log) { return fmt::format("{} [{}].", fact, warning_code(log.warning)); },
          [&](const doubt::LostInput& log) {
            return fmt::format("{} [{}]. Give --allow-truncated to judge what is there.", fact,
                               warning_code(log.warning));
          },
          [](const doubt::UnusableLog& log) { return log.error; },
          [&](const doubt::NotInBaseline&) { return fact + ". Save a new one with --save-baseline."; },
          [&](const doubt::NoAllocationIds&) { return fact + ". Pick another with --allocator."; },
          [](const doubt::TooFewSteps& few) { return decline_for_too_few_steps(few.steps); },
          [&](const doubt::NoSuchAllocator&) { return fact + "."; },
          [&](const doubt::NoBuffers&) { return fact + "."; },
          [&](const doubt::AllWarmUp&) { return fact + "."; },
          [&](const doubt::PileWithoutFrees&) { return fact + "."; },
          [&](const doubt::PileAfterLastStep&) { return fact + "."; },
      },
      why);
}

}  // namespace mlog

#include "replay/steps/cover.h"

#include <algorithm>
#include <set>

namespace mlog {
namespace {

// Setting up a model can take several times the allocations of a short loop, but not ten times its bytes too.
constexpr double kLittleShare = 0.1;
// What follows a few calls is not set-up, but the loop itself.
constexpr double kMostShare = 0.5;

// Many small allocations, or one large dataset, are not much work. So both measures must agree.
bool is_less_than(const Work& part, double share, const Work& whole) {
  return static_cast<double>(part.allocations) < share * static_cast<double>(whole.allocations) &&
         static_cast<double>(part.bytes) < share * static_cast<double>(whole.bytes);
}

}  // namespace

bool loop_covers_little(const ChosenLoop& chosen, const Work& whole) {
  // A job that dies in its first steps has done little but set up.
  const bool is_training = chosen.loop().kind == LoopKind::kTrain;
  return !is_training && is_less_than(chosen.work(), kLittleShare, whole);
}

bool calls_cover_little(const Steps& steps, const Work& whole) {
  if (steps.list.empty()) return false;
  std::set<FunctionIndex> functions;
  for (const Step& step : steps.list) functions.insert(steps.spans[step.span].function);
  Work before = whole;
  Work by_end;
  Work covered;
  for (const FunctionIndex index : functions) {
    const Function& function = steps.functions[index];
    if (function.work_before.allocations < before.allocations) before = function.work_before;
    if (function.work_by_end.allocations > by_end.allocations) by_end = function.work_by_end;
    covered = covered + function.work_inside;
    covered.bytes = std::min(covered.bytes, whole.bytes);
  }
  // Enough steps also measure what goes on between them.
  if (steps.list.size() >= kStepsForVerdict) return is_less_than(by_end - before, kLittleShare, whole);
  return is_less_than(covered, kLittleShare, whole) || is_less_than(by_end, kMostShare, whole);
}

}  // namespace mlog

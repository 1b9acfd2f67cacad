#include "view/filters.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

std::string describe_step_numbers(const std::vector<Step>& steps) {
  if (steps.empty()) return "It has no steps; mark them with --step-marker";
  const auto [first, last] = std::ranges::minmax(steps, {}, &Step::number);
  if (steps.size() == 1) return fmt::format("Its only step is {}", first.number);
  std::string text = fmt::format("Its steps are {}..{}", first.number, last.number);
  const uint64_t distance = static_cast<uint64_t>(last.number) - static_cast<uint64_t>(first.number);
  if (distance >= steps.size()) text += ", with gaps; `memlog steps` lists them";
  return text;
}

std::vector<bool> select_steps(const Steps& steps, const std::string& typed) {
  const std::optional<StepRange> range = parse_step_range(typed);
  if (!range) throw Error("--step takes a number, a step id or a range such as 10..20, not '{}'.", typed);
  std::optional<std::vector<bool>> flags = matching_steps(steps, *range);
  if (!flags) throw Error("the log has no step {}. {}.", typed, describe_step_numbers(steps.list));
  return std::move(*flags);
}

}  // namespace

Selection select(const Run& run, const Filters& filters) {
  Selection::Limits limits{.kernel = filters.kernel};
  if (filters.step) limits.steps = select_steps(run.steps, *filters.step);
  if (filters.allocator) {
    limits.allocator =
        run.accounts.find(allocator_meant(*filters.allocator, run.accounts.list_names(*run.names)), *run.names);
    if (!limits.allocator) {
      throw Error("{}.", describe_missing_allocator(filters.allocator, run.accounts.list_names(*run.names)));
    }
  }
  return {*run.names, run.steps, run.accounts, std::move(limits)};
}

std::string describe_missing_allocator(const std::optional<std::string>& wanted, std::span<const std::string> known) {
  if (!wanted) return fmt::format("the log has no allocator: it has {}", list_allocators(known));
  return fmt::format("the log has no allocator '{}': it has {}", *wanted, list_allocators(known));
}

std::string list_allocators(std::span<const std::string> names) {
  constexpr size_t kMostListed = 12;
  if (names.empty()) return "none";
  std::vector<std::string> shown;
  for (const std::string& name : names) shown.push_back(short_allocator_name(name));
  return list_some(shown, kMostListed);
}

}  // namespace mlog

#include "model/phase.h"

#include <algorithm>

namespace mlog {

std::optional<size_t> Phase::round_at(Time time) const {
  const auto after = std::ranges::upper_bound(rounds, time, {}, [](const Round& round) { return round.time.first; });
  if (after == rounds.begin() || !std::prev(after)->time.contains(time)) return std::nullopt;
  return static_cast<size_t>(after - rounds.begin()) - 1;
}

std::optional<size_t> Phase::iteration_at(Time time) const {
  const std::optional<size_t> position = round_at(time);
  if (!position) return std::nullopt;
  const Round& round = rounds[*position];
  return round.ordinal + static_cast<size_t>(round.time.part_at(time, round.count));
}

bool Phases::is_within(PhaseIndex inner, PhaseIndex outer) const {
  while (inner != kNoPhase && inner != outer) inner = all[inner].parent;
  return inner != kNoPhase;
}

PhaseIndex Phases::listed_as(PhaseIndex index) const {
  for (; index != kNoPhase && !all[index].is_listed; index = all[index].parent) {
    if (all[index].kind != PhaseKind::kEpochs) continue;
    for (const PhaseIndex child : all[index].children) {
      if (all[child].kind == PhaseKind::kFit && all[child].is_listed) return child;
    }
  }
  return index;
}

PhaseIndex Phases::outermost_loop(PhaseIndex index) const {
  while (all[index].parent != kNoPhase && !all[all[index].parent].is_scope()) index = all[index].parent;
  return index;
}

PhaseIndex Phases::test_around(PhaseIndex index) const {
  while (index != kNoPhase && all[index].kind != PhaseKind::kTest) index = all[index].parent;
  return index;
}

const Phase* Phases::main_loop() const {
  const Phase* longest = nullptr;
  for (const Phase& phase : all) {
    if (phase.gives_steps && (longest == nullptr || phase.iterations > longest->iterations)) longest = &phase;
  }
  return longest;
}

}  // namespace mlog

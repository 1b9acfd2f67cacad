#include "analyze/roles/variable_match.h"

#include <algorithm>
#include <deque>
#include <map>
#include <tuple>

namespace mlog {
namespace {

// What a buffer must have in common with a variable, beside its size. The rounds go from strict to loose.
struct Round {
  bool same_layer;
  bool same_kind;
  bool takes_leaked;
};
constexpr std::array kRounds{Round{true, true, false}, Round{false, true, false}, Round{true, false, false},
                             Round{false, false, false}, Round{false, false, true}};

using MatchKey = std::tuple<Bytes, std::string_view, bool>;

MatchKey key_in(const Round& round, Bytes bytes, const Place& place, bool of_optimizer) {
  MatchKey key{bytes, "", round.same_kind && of_optimizer};
  if (round.same_layer) std::get<std::string_view>(key) = place.layer;
  return key;
}

// What no layer made, and none is seen to read, is more likely the optimizer's.
bool seems_to_be_slot(const Buffer& buffer, const RoleJudge& judge, const Names& names) {
  const VariableKind kind = judge.variable_by_names(buffer);
  if (kind == VariableKind::kWeight) return false;
  return kind == VariableKind::kSlot || buffer.phase != Phase::kForward || names[buffer.place].source.empty();
}

}  // namespace

std::vector<const JobVariable*> match_variables(std::span<const Buffer* const> live, Time time,
                                                std::span<const JobVariable> variables, const RoleJudge& judge,
                                                const Names& names) {
  std::vector<const JobVariable*> unmatched;
  std::set<Bytes> sizes;
  for (const JobVariable& variable : variables) {
    if (!variable.life.contains(time)) continue;
    unmatched.push_back(&variable);
    sizes.insert(variable.bytes);
  }
  std::vector<size_t> oldest_first;
  for (size_t i = 0; i < live.size(); ++i) {
    if (sizes.contains(live[i]->requested) && judge.may_hold_variable(*live[i])) oldest_first.push_back(i);
  }
  std::ranges::sort(oldest_first, {}, [&](size_t i) { return live[i]->born; });

  std::vector<const JobVariable*> held(live.size());
  for (const Round& round : kRounds) {
    if (unmatched.empty()) break;
    std::map<MatchKey, std::deque<size_t>> free;
    for (const size_t i : oldest_first) {
      const Buffer& buffer = *live[i];
      if (held[i] != nullptr || (!round.takes_leaked && judge.is_leaked(buffer))) continue;
      free[key_in(round, buffer.requested, names[buffer.place], seems_to_be_slot(buffer, judge, names))].push_back(i);
    }
    std::erase_if(unmatched, [&](const JobVariable* variable) {
      const auto fitting = free.find(key_in(round, variable->bytes, names[variable->place], variable->of_optimizer));
      if (fitting == free.end() || fitting->second.empty()) return false;
      held[fitting->second.front()] = variable;
      fitting->second.pop_front();
      return true;
    });
  }
  return held;
}

}  // namespace mlog

#include "replay/steps/model_building.h"

#include <algorithm>

namespace mlog {
namespace {

bool makes_variables_to_the_end(const Steps& steps, const AgentReport& agent) {
  // Of the variables' bytes. A metric, or a checkpoint's counter, may be made late in any run.
  constexpr double kLeastLateShare = 0.25;
  if (steps.stretch_starts.empty()) return false;
  const Time half_way = steps.stretch_starts[steps.stretch_starts.size() / 2];
  double all = 0;
  double late = 0;
  for (const JobVariable& variable : agent.variables) {
    all += static_cast<double>(variable.bytes);
    if (variable.life.first >= half_way) late += static_cast<double>(variable.bytes);
  }
  return late > kLeastLateShare * all;
}

// A loop that makes bare variables, or a model each time, may well leak.
bool is_loop_over_layers(const Steps& steps, const AgentReport& agent, const Names& names) {
  if (!steps.agent_loop || !steps.agent_loop->is_set_up) return false;
  const auto is_of_layer = [&](const JobVariable& variable) { return !names[variable.place].layer.empty(); };
  const auto is_made_again = [](const Remade& model) { return model.spans.size() > 1; };
  return std::ranges::count_if(agent.variables, is_of_layer) * 2 > std::ssize(agent.variables) &&
         std::ranges::none_of(agent.models, is_made_again);
}

}  // namespace

void drop_steps_of_model_building(Steps& steps, const AgentReport& agent, const Names& names) {
  const bool has_real_steps = steps.cover_run() && !is_loop_over_layers(steps, agent, names);
  if (has_real_steps || !makes_variables_to_the_end(steps, agent)) return;
  steps.source = StepSource::kNone;
  steps.list.clear();
  steps.loop.reset();
  steps.agent_loop.reset();
  steps.later_loop.reset();
  steps.cover_little = false;
  steps.only_builds_model = true;
}

}  // namespace mlog

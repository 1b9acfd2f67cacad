#include "replay/steps/step_choice.h"

#include <algorithm>
#include <set>
#include <span>

#include "replay/steps/phase_tree.h"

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

// Whether the calls that were taken for steps are only a sideline, as an evaluation is beside an eager loop.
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
  if (steps.count() >= int64_t{kStepsForVerdict}) return is_less_than(by_end - before, kLittleShare, whole);
  return is_less_than(covered, kLittleShare, whole) || is_less_than(by_end, kMostShare, whole);
}

// A distributed worker's ids are random, with up to 57 bits.
constexpr int64_t kLargestTypeableId = 999'999'999;

void number_in_order(std::vector<Step>& steps) {
  int64_t before = 0;
  for (Step& step : steps) {
    step.ordinal = before;
    step.number = before + 1;
    before += step.count;
  }
}

template <typename Predicate>
std::vector<Step> spans_where(const std::deque<Span>& spans, Predicate is_step) {
  std::vector<Step> steps;
  for (SpanIndex i = 1; i < spans.size(); ++i) {
    if (is_step(spans[i])) steps.push_back({.id = spans[i].step_id, .span = i, .count = spans[i].count});
  }
  number_in_order(steps);
  return steps;
}

void number_by_id_if_typeable(std::vector<Step>& steps) {
  if (std::ranges::all_of(steps, [](const Step& step) { return step.id >= 0 && step.id <= kLargestTypeableId; })) {
    for (Step& step : steps) step.number = step.id.value_or(0);
  }
}

std::vector<Step> step_kernel_steps(const std::deque<Span>& spans) {
  std::vector<Step> steps = spans_where(spans, [](const Span& span) { return span.runs_step_kernel; });
  number_by_id_if_typeable(steps);
  return steps;
}

std::vector<Step> marker_steps(const std::deque<Span>& spans) {
  std::vector<Step> steps = spans_where(spans, [](const Span& span) { return span.kind == SpanKind::kMarker; });
  const bool numbered = std::ranges::all_of(steps, [&](const Step& step) { return spans[step.span].announced; });
  const bool repeats = std::ranges::adjacent_find(steps, std::greater_equal(), &Step::id) != steps.end();
  for (Step& step : steps) {
    if (numbered && !repeats) step.number = step.id.value_or(0);
    step.id.reset();
  }
  return steps;
}

std::vector<Step> session_steps(const std::deque<Span>& spans) {
  std::vector<Step> steps = spans_where(spans, [](const Span& span) { return span.kind == SpanKind::kSession; });
  const auto with_id = [&](int64_t id) { return std::ranges::find(steps, id, &Step::id); };
  const auto zero = with_id(0);
  const bool counts_from_zero =
      zero < with_id(1) && with_id(1) != steps.end() && (steps.size() == 2 || with_id(2) != steps.end());
  if (zero != steps.end() && !spans[zero->span].announced && !counts_from_zero) steps.erase(zero);
  number_in_order(steps);
  number_by_id_if_typeable(steps);
  return steps;
}

// Two models that take turns are two functions. So are training and evaluation under XLA, which shows no gradients,
// and whose calls differ only in how many numbered arguments they take.
bool is_built_again(const Function& earlier, const Function& later) {
  return earlier.last_call < later.first_call && (later.trains || later.kernels == earlier.kernels);
}

// For each function, its first build: a model that is built again is the same loop.
std::vector<FunctionIndex> first_builds(std::span<const Function> functions) {
  std::vector<FunctionIndex> first;
  for (const Function& function : functions) {
    if (function.renumbers != kNoFunction && is_built_again(functions[function.renumbers], function)) {
      first.push_back(first[function.renumbers]);
    } else {
      first.push_back(static_cast<FunctionIndex>(first.size()));
    }
  }
  return first;
}

bool could_be_step(const Span& span, std::span<const Function> functions) {
  return span.kind == SpanKind::kCall && span.function != kNoFunction && !functions[span.function].only_prepares;
}

// The recurring function, tf.data's aside, that runs the most kernels in all.
std::optional<FunctionIndex> find_main_loop(const Steps& steps, std::span<const FunctionIndex> first_build) {
  struct Use {
    int64_t calls = 0;
    uint64_t kernel_runs = 0;
  };
  std::vector<Use> uses(steps.functions.size());
  for (const Span& span : steps.spans) {
    if (!could_be_step(span, steps.functions)) continue;
    Use& use = uses[first_build[span.function]];
    use.calls += span.count;
    use.kernel_runs += uint64_t{std::max(span.kernel_runs, span.distinct_kernels)} * span.count;
  }
  std::optional<FunctionIndex> busiest;
  for (FunctionIndex function = 0; function < uses.size(); ++function) {
    if (uses[function].calls < 2) continue;
    if (!busiest || uses[function].kernel_runs > uses[*busiest].kernel_runs) busiest = function;
  }
  return busiest;
}

// A call that begins and ends inside another is a part of it.
std::vector<Step> outermost_calls(const Steps& steps) {
  Time busy_until = 0;
  return spans_where(steps.spans, [&](const Span& span) {
    if (!could_be_step(span, steps.functions) || span.last < busy_until) return false;
    busy_until = span.last;
    return true;
  });
}

// Makes the list the run's steps, and returns true, unless it is empty.
bool adopt_steps(Steps& steps, StepSource source, std::vector<Step> list) {
  if (list.empty()) return false;
  steps.source = source;
  steps.list = std::move(list);
  return true;
}

void adopt_calls(Steps& steps) {
  const std::vector<FunctionIndex> first_build = first_builds(steps.functions);
  if (const std::optional<FunctionIndex> loop = find_main_loop(steps, first_build)) {
    const auto is_iteration = [&](const Span& span) {
      return could_be_step(span, steps.functions) && first_build[span.function] == *loop;
    };
    adopt_steps(steps, StepSource::kMainLoop, spans_where(steps.spans, is_iteration));
    steps.loop = steps.functions[*loop];
  } else {
    adopt_steps(steps, StepSource::kEachCall, outermost_calls(steps));
  }
}

// Each keeps the id of its first call among `calls`.
std::vector<Step> iteration_steps(const Phases& phases, std::span<const Step> calls) {
  std::vector<Step> steps;
  for (const Phase& phase : phases.all) {
    if (!phase.gives_steps) continue;
    for (const Round& round : phase.rounds) steps.push_back({.id = {}, .span = round.span, .count = round.count});
  }
  std::ranges::sort(steps, {}, &Step::span);
  number_in_order(steps);
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto call = std::ranges::upper_bound(calls, steps[i].span, {}, &Step::span);
    if (call != calls.end() && (i + 1 == steps.size() || call->span < steps[i + 1].span)) steps[i].id = call->id;
  }
  return steps;
}

// The agent does not see a loop that a library drives, but its calls show it. The user's own loop is then one over
// epochs, or a sideline.
bool calls_show_more(const Steps& by_calls, const Phase& loop, size_t iterations, const Work& work) {
  const auto calls = static_cast<size_t>(by_calls.count());
  if (!by_calls.loop || calls < kStepsForVerdict || loop.kind == PhaseKind::kFit) return false;
  const bool many_in_each = calls >= kStepsForVerdict * iterations;
  if (loop.trains) return by_calls.loop->trains && many_in_each;
  const bool is_elsewhere = !by_calls.phases[by_calls.phases.at(by_calls.list.back().span)].gives_steps;
  if (by_calls.loop->trains && (many_in_each || is_elsewhere)) return true;
  if (iterations < kStepsForVerdict && loop.kind == PhaseKind::kLoop) return true;
  return work.bytes < by_calls.loop->work_inside.bytes / 2;
}

Certainty certainty_of_loop(const Phase& loop, const Phases& phases) {
  if (loop.trains) return Certainty::kSure;
  if (loop.makes_variables) return Certainty::kProvisional;
  if (phases.never_trains) return Certainty::kSure;
  return loop.runs_model ? Certainty::kProvisional : Certainty::kMayPrepare;
}

// Returns false if the agent's loops are not where the steps are.
bool adopt_iterations(Steps& steps, const Work& work, const Work& whole) {
  const Phase* loop = steps.phases.main_loop();
  if (loop == nullptr) return false;
  std::vector<Step> iterations = iteration_steps(steps.phases, steps.list);
  const auto count = static_cast<size_t>(iterations.back().ordinal + iterations.back().count);
  if (calls_show_more(steps, *loop, count, work)) return false;
  adopt_steps(steps, StepSource::kAgentLoop, std::move(iterations));
  // A job that dies in its first steps has done little but set up.
  steps.cover_little = !loop->trains && is_less_than(work, kLittleShare, whole);
  steps.certainty = certainty_of_loop(*loop, steps.phases);
  return true;
}

void take_steps_from_phases(Phases& phases) {
  for (Phase& phase : phases.all) phase.gives_steps = false;
}

void find_steps(Steps& steps, const StepEvidence& evidence, const Work& work_of_loops) {
  if (evidence.by_step_kernel) {
    steps.source = StepSource::kStepKernel;
    steps.list = step_kernel_steps(steps.spans);
    return;
  }
  if (adopt_steps(steps, StepSource::kMarkers, marker_steps(steps.spans))) return;
  if (adopt_steps(steps, StepSource::kSessionIds, session_steps(steps.spans))) return;
  adopt_calls(steps);
  if (adopt_iterations(steps, work_of_loops, evidence.whole)) return;
  steps.cover_little = calls_cover_little(steps, evidence.whole);
  if (!steps.loop || !steps.loop->trains) steps.certainty = Certainty::kMayBeInput;
}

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
  const Phase* loop = steps.phases.main_loop();
  if (loop == nullptr || !loop->makes_variables) return false;
  const auto is_of_layer = [&](const JobVariable& variable) { return !names[variable.place].layer.empty(); };
  const auto is_made_again = [](const Remade& model) { return model.spans.size() > 1; };
  return std::ranges::count_if(agent.variables, is_of_layer) * 2 > std::ssize(agent.variables) &&
         std::ranges::none_of(agent.models, is_made_again);
}

}  // namespace

void choose_steps(Steps& steps, const StepEvidence& evidence) {
  PhaseTree tree = make_phase_tree(evidence.loops, steps.spans);
  steps.phases = std::move(tree.phases);
  find_steps(steps, evidence, tree.work_of_steps);
  if (steps.source != StepSource::kAgentLoop) take_steps_from_phases(steps.phases);
}

void drop_steps_of_model_building(Steps& steps, const AgentReport& agent, const Names& names) {
  const bool has_real_steps = steps.cover_run() && !is_loop_over_layers(steps, agent, names);
  if (has_real_steps || !makes_variables_to_the_end(steps, agent)) return;
  steps.source = StepSource::kNone;
  steps.list.clear();
  steps.loop.reset();
  take_steps_from_phases(steps.phases);
  steps.cover_little = false;
  steps.only_builds_model = true;
}

}  // namespace mlog

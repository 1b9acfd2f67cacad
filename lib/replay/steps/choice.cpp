#include "replay/steps/choice.h"

#include <algorithm>

namespace mlog {
namespace {

// A distributed worker's ids are random, with up to 57 bits.
constexpr int64_t kLargestTypeableId = 999'999'999;

template <typename Predicate>
std::vector<Step> spans_where(const std::deque<Span>& spans, Predicate is_step) {
  std::vector<Step> steps;
  for (SpanIndex i = 1; i < spans.size(); ++i) {
    if (is_step(spans[i])) steps.push_back({std::ssize(steps) + 1, spans[i].step_id, i});
  }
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
  for (size_t i = 0; i < steps.size(); ++i) steps[i].number = static_cast<int64_t>(i) + 1;
  number_by_id_if_typeable(steps);
  return steps;
}

// The recurring function, tf.data's aside, that runs the most kernels in all.
std::optional<FunctionIndex> find_main_loop(const std::deque<Span>& spans, size_t function_count) {
  struct Use {
    int64_t calls = 0;
    int64_t kernel_runs = 0;
  };
  std::vector<Use> uses(function_count);
  for (const Span& span : spans) {
    if (span.kind != SpanKind::kCall || span.function == kNoFunction) continue;
    ++uses[span.function].calls;
    uses[span.function].kernel_runs += std::max(span.kernel_runs, span.distinct_kernels);
  }
  std::optional<FunctionIndex> busiest;
  for (FunctionIndex function = 0; function < uses.size(); ++function) {
    if (uses[function].calls < 2) continue;
    if (!busiest || uses[function].kernel_runs > uses[*busiest].kernel_runs) busiest = function;
  }
  return busiest;
}

// Returns whether there were any.
bool adopt_steps(Steps& steps, StepSource source, std::vector<Step> list) {
  if (list.empty()) return false;
  steps.source = source;
  steps.list = std::move(list);
  return true;
}

}  // namespace

Steps choose_steps(std::deque<Span> spans, std::vector<Function> functions, bool by_step_kernel) {
  Steps steps;
  steps.spans = std::move(spans);
  steps.functions = std::move(functions);
  if (by_step_kernel) {
    steps.source = StepSource::kStepKernel;
    steps.list = step_kernel_steps(steps.spans);
    return steps;
  }
  if (adopt_steps(steps, StepSource::kMarkers, marker_steps(steps.spans))) return steps;
  if (adopt_steps(steps, StepSource::kSessionIds, session_steps(steps.spans))) return steps;

  const auto is_call = [](const Span& span) { return span.kind == SpanKind::kCall; };
  if (const std::optional<FunctionIndex> loop = find_main_loop(steps.spans, steps.functions.size())) {
    const auto is_iteration = [&](const Span& span) { return is_call(span) && span.function == *loop; };
    adopt_steps(steps, StepSource::kMainLoop, spans_where(steps.spans, is_iteration));
    steps.loop = steps.functions[*loop];
  } else {
    adopt_steps(steps, StepSource::kEachCall, spans_where(steps.spans, is_call));
  }
  return steps;
}

}  // namespace mlog

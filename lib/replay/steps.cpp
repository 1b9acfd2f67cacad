#include "replay/steps.h"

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
std::optional<FunctionIndex> main_loop(const std::deque<Span>& spans, size_t function_count) {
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
  const auto best =
      std::ranges::max_element(uses, {}, [](const Use& use) { return use.calls > 1 ? use.kernel_runs : 0; });
  if (best == uses.end() || best->calls < 2) return std::nullopt;
  return static_cast<FunctionIndex>(best - uses.begin());
}

}  // namespace

Steps choose_steps(const std::deque<Span>& spans, const std::vector<Function>& functions, bool by_step_kernel) {
  if (by_step_kernel) {
    std::vector<Step> steps = spans_where(spans, [](const Span& span) { return span.runs_step_kernel; });
    number_by_id_if_typeable(steps);
    return {StepSource::kStepKernel, std::move(steps), std::nullopt};
  }
  if (auto steps = marker_steps(spans); !steps.empty()) return {StepSource::kMarkers, std::move(steps), std::nullopt};
  if (auto steps = session_steps(spans); !steps.empty())
    return {StepSource::kSessionIds, std::move(steps), std::nullopt};

  const std::optional<FunctionIndex> loop = main_loop(spans, functions.size());
  std::vector<Step> steps = spans_where(
      spans, [&](const Span& span) { return span.kind == SpanKind::kCall && (!loop || span.function == *loop); });
  if (loop) return {StepSource::kMainLoop, std::move(steps), functions[*loop]};
  const StepSource source = steps.empty() ? StepSource::kNone : StepSource::kEachCall;
  return {source, std::move(steps), std::nullopt};
}

std::optional<StepIndex> Steps::index_at(SpanIndex span) const {
  const auto after = std::ranges::upper_bound(list, span, {}, &Step::span);
  if (after == list.begin()) return std::nullopt;
  return static_cast<StepIndex>(after - list.begin()) - 1;
}

std::optional<int64_t> Steps::number_at(SpanIndex span) const {
  const std::optional<StepIndex> step = index_at(span);
  return step ? std::optional(list[*step].number) : std::nullopt;
}

bool Steps::is_step(SpanIndex span) const { return std::ranges::binary_search(list, span, {}, &Step::span); }

int64_t count_marker_jumps(const std::deque<Span>& spans) {
  int64_t ones = 0;
  int64_t jumps = 0;
  std::optional<int64_t> before;
  for (const Span& span : spans) {
    if (span.kind != SpanKind::kMarker || !span.announced) continue;
    if (before && span.step_id > *before) ++(span.step_id - 1 == *before ? ones : jumps);
    before = span.step_id;
  }
  return ones > jumps ? jumps : 0;
}

int64_t count_bunched_markers(const std::deque<Span>& spans) {
  // A step or two may really be empty.
  constexpr int64_t kSmallestBunch = 3;
  int64_t bunched = 0;
  int64_t in_a_row = 0;
  for (size_t i = 1; i < spans.size(); ++i) {
    const bool adjoins = spans[i].kind == SpanKind::kMarker && spans[i - 1].kind == SpanKind::kMarker &&
                         spans[i].first == spans[i - 1].first + 1;
    in_a_row = adjoins ? in_a_row + 1 : 0;
    if (in_a_row + 1 >= kSmallestBunch) bunched += in_a_row + 1 == kSmallestBunch ? kSmallestBunch : 1;
  }
  return bunched;
}

}  // namespace mlog

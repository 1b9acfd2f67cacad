#include <algorithm>
#include <map>
#include <utility>

#include "answer/labels.h"
#include "report/page.h"

namespace mlog {

size_t round_stride(size_t count, size_t most) {
  for (size_t unit = 1;; unit *= 10) {
    for (const size_t stride : {unit, 2 * unit, 5 * unit}) {
      if (stride * most >= count) return stride;
    }
  }
}

Json step_axis(const Steps& steps) {
  // Between these, the steps are placed by their events. That is less than a pixel.
  constexpr size_t kMostSteps = 2000;
  const size_t stride = round_stride(static_cast<size_t>(steps.count()), kMostSteps);
  std::vector<Time> starts;
  std::vector<int64_t> numbers;
  for (int64_t step = 0; step < steps.count(); step += static_cast<int64_t>(stride)) {
    starts.push_back(steps.start_of(step));
    numbers.push_back(steps.number_by_ordinal(step));
  }
  Json folded = Json::array();
  for (const TimeWindow& window : steps.folded) folded.push_back(Json::array({window.first, window.last}));
  return {{"end_time", steps.end_time},
          {"step_count", steps.count()},
          {"steps_cover_run", steps.cover_run()},
          {"stride", stride},
          {"starts", differences(starts)},
          {"numbers", numbers},
          {"folded", folded}};
}

Json step_numbers_at(const Steps& steps, std::span<const Time> times) {
  Json numbers = Json::array();
  if (steps.list.empty()) return numbers;
  const auto start_of = [&](const Step& step) { return steps.spans[step.span].first; };
  for (const Time time : times) {
    const auto after = std::ranges::upper_bound(steps.list.begin() + 1, steps.list.end(), time, {}, start_of);
    numbers.push_back(steps.number_at(std::prev(after)->span, time).value_or(0));
  }
  return numbers;
}

Json phases_at(const Steps& steps, std::span<const Time> times) {
  // A test's name may be long, and there may be one for each sample.
  constexpr size_t kMostPhases = 200;
  if (steps.source != StepSource::kAgentLoop) return nullptr;
  const Phases& phases = steps.phases;
  std::map<PhaseIndex, size_t> rows_by_phase;
  Json rows = Json::array();
  Json changes = Json::array();
  PhaseIndex last = kNoPhase;
  for (size_t i = 0; i < times.size(); ++i) {
    const auto after = std::ranges::upper_bound(steps.spans.begin() + 1, steps.spans.end(), times[i], {}, &Span::first);
    const PhaseIndex index = phases.at(static_cast<SpanIndex>(after - steps.spans.begin() - 1));
    if (std::exchange(last, index) == index) continue;
    const auto [row, added] = rows_by_phase.try_emplace(index, rows.size());
    if (added) {
      if (rows.size() == kMostPhases) return nullptr;
      rows.push_back({{"name", brief_name(phase_name(phases[index]))},
                      {"text", brief_name(describe_phase(phases, index))},
                      {"gives_steps", phases[index].gives_steps}});
    }
    changes.push_back(Json::array({i, row->second}));
  }
  return {{"rows", rows}, {"changes", changes}};
}

}  // namespace mlog

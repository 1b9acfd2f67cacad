#include "steps/chart.h"

#include <algorithm>

#include "model/account.h"

namespace mlog {

std::vector<Bytes> peaks_by_step(const Run& run, AllocatorId allocator) {
  const Account& account = run.accounts[allocator];
  std::vector<Bytes> peaks;
  if (!account.has_buffers || account.is_lower_bound) return peaks;
  for (const SpanFigures& step : figures_by_step(run.steps, account)) peaks.push_back(step.peak);
  return peaks;
}

std::vector<Bytes> rss_by_step(const Run& run) {
  const std::vector<HostSample>& samples = run.agent.host_samples;
  std::vector<Bytes> levels;
  if (samples.empty()) return levels;
  auto next = samples.begin();
  Bytes level = next->own;
  for (StepIndex step = 0; step < run.steps.list.size(); ++step) {
    const TimeWindow window = run.steps.window_of(step);
    Bytes highest = 0;
    for (; next != samples.end() && next->time <= window.last; ++next) {
      level = next->own;
      if (window.contains(next->time)) highest = std::max(highest, level);
    }
    levels.push_back(std::max(highest, level));
  }
  return levels;
}

std::vector<Bytes> chart_columns(const Session& session, std::span<const Bytes> by_step, size_t width) {
  const std::vector<Step>& steps = session.run().steps.list;
  size_t selected = 0;
  for (StepIndex step = 0; step < by_step.size(); ++step) {
    if (session.selection().has_step(step)) selected += steps[step].count;
  }
  std::vector<Bytes> columns(std::min(width, selected));
  size_t before = 0;
  for (StepIndex step = 0; step < by_step.size(); ++step) {
    if (!session.selection().has_step(step)) continue;
    const size_t first = before * columns.size() / selected;
    before += steps[step].count;
    for (size_t i = first; i <= (before - 1) * columns.size() / selected; ++i)
      columns[i] = std::max(columns[i], by_step[step]);
  }
  return columns;
}

}  // namespace mlog

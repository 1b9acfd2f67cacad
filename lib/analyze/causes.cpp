#include "analyze/causes.h"

#include <set>
#include <span>

#include "analyze/trend.h"

namespace mlog {
namespace {

// A job may well build a model or two, and trace a function for each of a few shapes.
constexpr int64_t kFewestModels = 3;
constexpr int64_t kFewestTraces = 5;

// What is made again in the most steps, and still in the second half of the run.
std::optional<Cause> most_remade(std::span<const Remade> all, CauseKind kind, int64_t fewest, const Steps& steps) {
  std::optional<Cause> most;
  for (const Remade& remade : all) {
    std::set<std::optional<StepIndex>> in_steps;
    for (const SpanIndex span : remade.spans) in_steps.insert(steps.index_at(span));
    const int64_t times = std::ssize(in_steps);
    if (times < fewest || (most && times <= most->times)) continue;
    if (*in_steps.rbegin() < static_cast<StepIndex>(middle_of(std::ssize(steps.list)))) continue;
    most = Cause{kind, remade.name, remade.source, times};
  }
  return most;
}

}  // namespace

std::optional<Cause> find_cause(const InsideView& inside, const Steps& steps) {
  if (auto models = most_remade(inside.models, CauseKind::kModelsInLoop, kFewestModels, steps)) return models;
  return most_remade(inside.traced_functions, CauseKind::kRetracing, kFewestTraces, steps);
}

std::optional<Cause> input_pipeline_behind(const LeakSite& site, const InsideView& inside, const Names& names) {
  const Buffer& typical = site.typical();
  if (site.held_by || !inside.made_by_datasets.contains({typical.kernel, typical.place})) return std::nullopt;
  return Cause{CauseKind::kInputPipeline, "", names[typical.place].source, std::ssize(site.buffers)};
}

}  // namespace mlog

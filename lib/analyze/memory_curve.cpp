#include "analyze/memory_curve.h"

#include <algorithm>

#include "tf/kernels.h"

namespace mlog {
namespace {

using Weights = std::vector<std::pair<std::string_view, double>>;

// Heaviest first. A scope that is idle at the run's peak may still shape the curve, so its own peak counts a little.
Weights weigh_scopes(const std::vector<const KernelRow*>& kernels, const std::vector<size_t>& depths) {
  constexpr double kWeightOfOwnPeak = 0.25;
  std::map<std::string_view, double> weights;
  for (size_t i = 0; i < kernels.size(); ++i) {
    weights[scope_of(kernels[i]->name, depths[i])] +=
        static_cast<double>(kernels[i]->at_peak) + static_cast<double>(kernels[i]->peak) * kWeightOfOwnPeak;
  }
  Weights sorted(weights.begin(), weights.end());
  std::ranges::stable_sort(sorted, std::greater(), &Weights::value_type::second);
  return sorted;
}

// A scope that holds most of the memory says little, as "model" does, so it is opened a level further.
std::vector<size_t> choose_depths(const std::vector<const KernelRow*>& kernels) {
  constexpr double kShareOfMost = 0.6;
  constexpr int kMostOpenings = 4;
  std::vector<size_t> depths(kernels.size(), 1);
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (is_inside_function_call(kernels[i]->name)) ++depths[i];
  }
  for (int opening = 0; opening < kMostOpenings && !kernels.empty(); ++opening) {
    const Weights weights = weigh_scopes(kernels, depths);
    double total = 0;
    for (const auto& [scope, weight] : weights) total += weight;
    if (weights.front().second < total * kShareOfMost) break;
    for (size_t i = 0; i < kernels.size(); ++i) {
      if (scope_of(kernels[i]->name, depths[i]) == weights.front().first) ++depths[i];
    }
  }
  return depths;
}

}  // namespace

CurveTracer::CurveTracer(const Names& names, Time end_time, const std::vector<KernelRow>& totals,
                         const std::vector<AllocatorId>& allocators, size_t points_each)
    : names_(names), stretch_(end_time / static_cast<Time>(points_each) + 1) {
  for (const AllocatorId allocator : allocators) {
    std::vector<const KernelRow*> kernels;
    for (const KernelRow& row : totals) {
      if (row.allocator == allocator && row.peak > 0) kernels.push_back(&row);
    }
    const std::vector<size_t> depths = choose_depths(kernels);
    const Weights weights = weigh_scopes(kernels, depths);
    Trace& trace = traces_.emplace_back();
    std::vector<std::string>& scopes = trace.curve.scopes;
    trace.curve.allocator = allocator;
    for (size_t i = 0; i < std::min(weights.size(), MemoryCurve::kMaxScopes); ++i) {
      scopes.emplace_back(weights[i].first);
    }
    if (weights.size() > scopes.size()) scopes.back() = "(others)";
    for (size_t i = 0; i < kernels.size(); ++i) {
      const auto scope = std::ranges::find(scopes, scope_of(kernels[i]->name, depths[i]));
      if (scope != scopes.end()) trace.scope_by_kernel[kernels[i]->name] = static_cast<size_t>(scope - scopes.begin());
    }
  }
}

void CurveTracer::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  // Both at once, or the curve would dip between them.
  if (Trace* trace = trace_of(before.allocator)) {
    trace->now.total -= before.bytes;
    trace->now.by_scope.at(scope_for(*trace, before.kernel)) -= before.bytes;
  }
  on_allocate(after, moment);
}

CurveTracer::Trace* CurveTracer::trace_of(AllocatorId allocator) {
  const auto trace = std::ranges::find(traces_, allocator, [](const Trace& each) { return each.curve.allocator; });
  if (trace == traces_.end()) return nullptr;
  return &*trace;
}

size_t CurveTracer::scope_for(Trace& trace, KernelId kernel) const {
  if (const auto known = trace.known_scopes.find(kernel.index); known != trace.known_scopes.end()) return known->second;
  size_t scope = std::max<size_t>(trace.curve.scopes.size(), 1) - 1;
  if (const auto named = trace.scope_by_kernel.find(names_[kernel]); named != trace.scope_by_kernel.end()) {
    scope = named->second;
  }
  trace.known_scopes[kernel.index] = scope;
  return scope;
}

void CurveTracer::change(const Buffer& buffer, Bytes bytes, const Moment& moment) {
  Trace* trace = trace_of(buffer.allocator);
  if (trace == nullptr || bytes == 0) return;
  std::vector<MemoryCurve::Point>& points = trace->curve.points;
  MemoryCurve::Point& now = trace->now;
  // A level that held through a quiet time is drawn, though it was not its stretch's highest.
  constexpr Time kQuietStretches = 2;
  const Time stretches_passed = moment.time / stretch_ - now.time / stretch_;
  if (stretches_passed > kQuietStretches && !points.empty() && points.back().time != now.time) points.push_back(now);
  now.time = moment.time;
  now.span = moment.span;
  now.total += bytes;
  now.by_scope.at(scope_for(*trace, buffer.kernel)) += bytes;
  if (points.empty() || stretches_passed > 0) {
    points.push_back(now);
  } else if (now.total > points.back().total) {
    points.back() = now;
  }
}

std::vector<MemoryCurve> CurveTracer::finish() {
  std::vector<MemoryCurve> curves;
  for (Trace& trace : traces_) {
    if (!trace.curve.points.empty() && trace.curve.points.back().time != trace.now.time) {
      trace.curve.points.push_back(trace.now);
    }
    curves.push_back(std::move(trace.curve));
  }
  return curves;
}

}  // namespace mlog

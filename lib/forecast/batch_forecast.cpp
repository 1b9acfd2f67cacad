#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "forecast/forecast.h"
#include "tf/allocators.h"
#include "tf/xla.h"

namespace mlog {
namespace {

// Threads order each step differently, so several are replayed. The pool has settled by then.
constexpr size_t kStepsReplayed = 16;
// The replay goes on to any later moment that is higher than those by this much, as validation may be.
constexpr double kRiseWorthReplaying = 1.02;

// A request that fails waits for other threads to free something. That saves a small one, which an unlucky order of
// kernels has left without room. If it happens in many steps, the order is not to blame.
constexpr Bytes kInUseForEachByteThatWaits = 16;
constexpr size_t kStepsForEachWithAWait = 3;

std::optional<StepIndex> step_of_race(const Buffer& buffer, const Steps& steps) {
  const std::optional<StepIndex> step = steps.index_at(buffer.owner);
  const bool is_of_graph =
      buffer.origin == Origin::kTensor && buffer.special_step_id == 0 && buffer.reach != Reach::kUnknown;
  if (!is_of_graph || step == 0) return std::nullopt;
  return step;
}

// A tensor is fixed or follows the batch. What does a bit of both, and has no name, holds several.
bool may_be_opaque_block(const Buffer& buffer, const Scaling& scaling, const Names& names) {
  const bool is_unnamed = buffer.origin == Origin::kUnnamed || buffer.origin == Origin::kCalled;
  const XlaBlock* block = block_of(buffer, names);
  return is_unnamed && scaling.fixed > 0 && scaling.per_example > 0 && (block == nullptr || block->parts.empty());
}

std::vector<Sized> sizes_of_parts(const XlaBlock& block, const Names& names) {
  std::vector<Sized> sizes;
  sizes.reserve(block.parts.size());
  for (const BlockPart& part : block.parts) sizes.push_back({names[part.kernel], 0, part.bytes, part.shape});
  return sizes;
}

// How far the requested peak may be off, at up to eight times the larger run's batch.
constexpr double kErrorOfRequestedPeak = 0.15;
constexpr double kUsualErrorOfRequestedPeak = 0.08;
// Threads order the requests anew in each run, which can add this much where a replay has none.
constexpr double kPaddingByChance = 1.25;
// Which chunk a request gets turns on small differences, so batches this much smaller and larger are replayed too.
constexpr std::array kNearbyBatches{0.9, 0.95, 1.0, 1.05, 1.1};
// A chunk is never twice its request, so a wider range would say nothing.
constexpr double kWidestRange = 2;

// The search for the largest batch goes down in steps of this size.
constexpr double kSearchStep = 1.025;
// A batch is taken to fit only if those up to so many steps larger do, and those so many steps smaller.
constexpr int kStepsOfMarginAbove = 3;
constexpr int kStepsOfMarginBelow = 2;

Bytes times(Bytes bytes, double factor) { return to_size(static_cast<double>(bytes) * factor); }

// The ratio of the peak to the requested peak. A batch that does not fit is replayed without the limit.
double padding_at(const BatchModel& model, double batch, const ForecastPool& pool) {
  if (!pool.pads) return 1;
  std::optional<Bytes> peak = model.peak_in_pool(batch, {pool.limit.value_or(kMaxBytes), pool.grows});
  if (!peak) peak = model.peak_in_pool(batch, {.grows = pool.grows});
  const Bytes requested = std::max<Bytes>(model.requested_peak(batch), 1);
  return static_cast<double>(peak.value_or(requested)) / static_cast<double>(requested);
}

int64_t largest_without_padding(const BatchModel& model, Bytes limit) {
  int64_t fits = 0;
  int64_t too_large = kLargestBatch + 1;
  while (too_large - fits > 1) {
    const int64_t middle = fits + (too_large - fits) / 2;
    if (model.requested_peak(static_cast<double>(middle)) <= limit) {
      fits = middle;
    } else {
      too_large = middle;
    }
  }
  return fits;
}

}  // namespace

BatchModel::BatchModel(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches)
    : recorded_batch_(large.batch) {
  order_changes(large);
  for (const Change& change : changes_) {
    if (change.is_free) continue;
    scalings_.push_back(matches[change.buffer].scaling);
    owners_.push_back(large.buffers[change.buffer].owner);
    racing_in_.push_back(step_of_race(large.buffers[change.buffer], large.steps));
    step_count_ = std::max(step_count_, racing_in_.back().value_or(0));
    if (may_be_opaque_block(large.buffers[change.buffer], scalings_.back(), large.names))
      fixed_in_opaque_block_ = std::max(fixed_in_opaque_block_, scalings_.back().fixed);
  }
  scale_blocks(small, large, matches.first(scalings_.size()));
}

void BatchModel::order_changes(const MeasuredRun& run) {
  std::vector<std::pair<Time, Change>> timed;
  for (uint32_t i = 0; i < run.buffers.size(); ++i) {
    timed.push_back({run.buffers[i].born, {i, false}});
    if (run.buffers[i].freed != kNever) timed.push_back({run.buffers[i].freed, {i, true}});
  }
  std::ranges::stable_sort(timed, {}, &std::pair<Time, Change>::first);
  Time end = kNever;
  if (run.steps.list.size() > kStepsReplayed) end = run.steps.window_of(kStepsReplayed).first;
  // A phase that is lower at this batch may rise faster with it.
  for (const Phase& phase : run.steps.phases.all) {
    const size_t rounds = std::min<size_t>(phase.rounds.size(), 2);
    if (phase.is_listed && phase.runs_model && phase.children.empty() && rounds > 0)
      end = std::max(end, phase.rounds[rounds - 1].time.last);
  }
  Bytes live = 0;
  Bytes highest = 0;
  for (const auto& [time, change] : timed) {
    const Bytes bytes = run.buffers[change.buffer].requested;
    live += change.is_free ? -bytes : bytes;
    if (static_cast<double>(live) > kRiseWorthReplaying * static_cast<double>(highest)) end = std::max(end, time);
    if (time <= end) highest = std::max(highest, live);
  }
  for (const auto& [time, change] : timed) {
    if (time <= end) changes_.push_back(change);
  }
}

void BatchModel::scale_blocks(const MeasuredRun& small, const MeasuredRun& large, std::span<const SizeMatch> matches) {
  std::map<const XlaBlock*, size_t> positions;
  for (uint32_t i = 0; i < matches.size(); ++i) {
    const XlaBlock* own = block_of(large.buffers[i], large.names);
    if (own == nullptr || own->at_peak.empty()) continue;
    if (!positions.contains(own)) {
      const XlaBlock* other = matches[i].partner ? block_of(small.buffers[*matches[i].partner], small.names) : nullptr;
      if (other == nullptr) continue;
      positions[own] = blocks_.size();
      blocks_.push_back({own, match_sizes(sizes_of_parts(*other, small.names), sizes_of_parts(*own, large.names),
                                          {small.batch, large.batch})});
    }
    blocks_[positions[own]].buffers.push_back(i);
  }
}

Bytes BatchModel::ScaledBlock::at(double batch) const {
  std::vector<BlockPart> scaled = block->parts;
  const Bytes most_for_one = kMaxBytes / std::ssize(scaled);
  for (size_t i = 0; i < scaled.size(); ++i) scaled[i].bytes = std::min(parts[i].scaling.at(batch), most_for_one);
  // XLA leaves gaps between the parts, and is taken to leave the same share.
  const double with_gaps = static_cast<double>(block->bytes) / static_cast<double>(total_bytes(block->at_peak));
  return Scaling{.fixed = with_gaps * static_cast<double>(total_bytes(parts_at_peak(scaled)))}.at(batch);
}

std::vector<Bytes> BatchModel::sizes_at(double batch) const {
  std::vector<Bytes> sizes;
  sizes.reserve(scalings_.size());
  for (const Scaling& scaling : scalings_) sizes.push_back(scaling.at(batch));
  for (const ScaledBlock& block : blocks_) {
    const Bytes size = block.at(batch);
    for (const uint32_t buffer : block.buffers) sizes[buffer] = size;
  }
  return sizes;
}

std::pair<Bytes, SpanIndex> BatchModel::highest_point(double batch) const {
  const std::vector<Bytes> sizes = sizes_at(batch);
  Bytes live = 0;
  std::pair<Bytes, SpanIndex> peak;
  for (const Change& change : changes_) {
    live += change.is_free ? -sizes[change.buffer] : sizes[change.buffer];
    if (live > peak.first) peak = {std::min(live, kMaxBytes), owners_[change.buffer]};
    if (live >= kMaxBytes) break;
  }
  return peak;
}

// At worst all of it follows the batch from the larger run on.
double BatchModel::unseen_growth(double batch) const {
  return fixed_in_opaque_block_ * std::max(0.0, batch / static_cast<double>(recorded_batch_) - 1);
}

std::optional<Bytes> BatchModel::peak_in_pool(double batch, const PoolRules& rules) const {
  const std::vector<Bytes> sizes = sizes_at(batch);
  std::vector<std::optional<BfcPool::Address>> addresses(sizes.size());
  std::set<StepIndex> steps_with_a_wait;
  BfcPool pool(rules);
  Bytes peak = 0;
  for (const Change& change : changes_) {
    std::optional<BfcPool::Address>& address = addresses[change.buffer];
    if (change.is_free) {
      if (address) pool.release(*address);
      continue;
    }
    address = pool.allocate(sizes[change.buffer]);
    peak = std::max(peak, pool.in_use());
    if (address) continue;
    const std::optional<StepIndex> step = racing_in_[change.buffer];
    if (!step || sizes[change.buffer] > pool.in_use() / kInUseForEachByteThatWaits) return std::nullopt;
    steps_with_a_wait.insert(*step);
    if (steps_with_a_wait.size() * kStepsForEachWithAWait > step_count_) return std::nullopt;
  }
  return peak;
}

ForecastPool pool_like(const Account& account, std::string_view allocator, std::optional<Bytes> limit) {
  const AllocatorTraits traits = allocator_traits(allocator);
  if (!limit) limit = account.limit;
  return {traits.is_bfc, traits.is_bfc && (traits.on_cpu || account.regions.count > 1), limit};
}

PeakForecast forecast_peak(const BatchModel& model, int64_t batch, const ForecastPool& pool) {
  const auto examples = static_cast<double>(batch);
  PeakForecast forecast{.batch = batch, .requested = model.requested_peak(examples)};
  const double padding = padding_at(model, examples, pool);
  forecast.peak = times(forecast.requested, padding);

  std::array<double, kNearbyBatches.size()> paddings{};
  std::ranges::transform(kNearbyBatches, paddings.begin(),
                         [&](double factor) { return padding_at(model, examples * factor, pool); });
  // If the paddings differ by more than the range has room for, it keeps to the likelier end, which is the low one.
  const double most_padding = std::max(std::ranges::max(paddings), pool.pads ? kPaddingByChance : 1);
  const double highest_in_range =
      std::max(kWidestRange * (1 - kUsualErrorOfRequestedPeak), padding * (1 + kUsualErrorOfRequestedPeak));
  forecast.high = times(forecast.requested, std::min(most_padding * (1 + kErrorOfRequestedPeak), highest_in_range));
  forecast.low =
      std::max(times(forecast.requested, 1 - kErrorOfRequestedPeak), times(forecast.high + 1, 1 / kWidestRange));
  forecast.low = std::min(forecast.low, forecast.peak);

  const double smaller = examples * kNearbyBatches.front();
  const double slope = static_cast<double>(forecast.requested - model.requested_peak(smaller)) / (examples - smaller);
  forecast.per_example = std::min<Bytes>(std::llround(slope), forecast.requested / batch);
  forecast.fixed = forecast.requested - forecast.per_example * batch;
  return forecast;
}

bool may_err_low(const BatchModel& model, const PeakForecast& forecast) {
  return model.unseen_growth(static_cast<double>(forecast.batch)) >
         kErrorOfRequestedPeak * static_cast<double>(forecast.requested);
}

PeakForecast within_limit(PeakForecast forecast, Bytes limit) {
  for (Bytes* figure : {&forecast.low, &forecast.peak, &forecast.high})
    *figure = std::min(*figure, std::max(limit, forecast.requested));
  return forecast;
}

int64_t largest_batch(const BatchModel& model, const ForecastPool& pool) {
  const PoolRules rules{pool.limit.value(), pool.grows};
  int fitting_in_a_row = 0;
  auto batch = static_cast<double>(largest_without_padding(model, rules.limit) + 1);
  for (; batch * std::pow(kSearchStep, kStepsOfMarginBelow) >= 1; batch /= kSearchStep) {
    fitting_in_a_row = model.peak_in_pool(batch, rules) ? fitting_in_a_row + 1 : 0;
    if (fitting_in_a_row > kStepsOfMarginAbove + kStepsOfMarginBelow) {
      return std::min(kLargestBatch, static_cast<int64_t>(batch * std::pow(kSearchStep, kStepsOfMarginBelow)));
    }
  }
  return 0;
}

}  // namespace mlog

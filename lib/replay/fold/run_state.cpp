// Saves and restores the replay of a run, and its part that follows the agent.
#include <algorithm>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "replay/events/run_replay.h"
#include "replay/fold/columns.h"
#include "replay/fold/fold.h"

namespace mlog {
namespace {

// A replay that has just gone on from a fold may guess a free otherwise than the fold's writer did, and a later release
// may count by other rules. So it can be a few events or spans off by the next fold.
int64_t shifted(int64_t value, const std::map<int64_t, int64_t>& shifts, int64_t last) {
  const auto later = shifts.lower_bound(value);
  const int64_t shift = later == shifts.begin() ? 0 : std::prev(later)->second;
  return std::clamp<int64_t>(std::clamp<int64_t>(value, 0, kMaxBytes) + shift, 0, last);
}

}  // namespace

void RunReplay::begin_fold(Fold& fold) {
  fold.calls_before = steps_.spans_of_open_calls();
  fold.start = now_;
  fold.start_span = steps_.current();
  agent_.begin_fold(fold);
}

void RunReplay::end_fold(Fold& fold, const TracedBuffers& traced) {
  fold.end = now_;
  steps_.save(fold);
  ledger_.books().prune(steps_.possible_last_steps());
  ledger_.save(fold, traced);
  agent_.save(fold);
  std::map<BlockId, BlockId> positions{{BlockId{}, BlockId{}}};
  fold.for_each_buffer([&](Buffer& buffer) {
    const auto [known, added] = positions.try_emplace(buffer.block, BlockId{static_cast<uint32_t>(positions.size())});
    if (added) fold.books.blocks.push_back({names_[buffer.block].bytes, names_[buffer.block].function});
    buffer.block = known->second;
  });
}

void RunReplay::restore(Fold fold, XlaJoin& programs) {
  time_shifts_[fold.start] = now_ - fold.start;
  span_shifts_[fold.start_span] = int64_t{steps_.current()} - fold.start_span;
  fold.end += now_ - fold.start;
  fold.start = now_;
  fold.start_span = steps_.current();
  const auto own_time = [&, end = fold.end](Time time) { return shifted(time, time_shifts_, end); };
  const auto own_span = [&, end = fold.end_span()](int64_t span) { return shifted(span, span_shifts_, end); };
  renumber(fold, {own_time, own_time, own_span});

  Books& books = ledger_.books();
  const std::vector<SiteIndex> sites = books.add_sites_of(fold);
  agent_.restore(fold);
  for (PlacedFact& fact : fold.agent.facts) {
    std::erase_if(fact.held, [&](const HeldBuffer& held) { return held.site >= sites.size(); });
    for (HeldBuffer& held : fact.held) held.site = sites[held.site];
    agent_.on_fact(fact, steps_, books);
    if (watcher_ != nullptr) watcher_->on_fact(fact);
  }
  agent_.resume(fold, programs);
  steps_.restore(fold);
  kernels_.end_all();
  now_ = fold.end;
  ledger_.restore(
      fold, merger_,
      {now_, steps_.current(), steps_.current(), steps_.last_possible_step(), books.position().time_micros});
  ledger_.set_running_call(agent_.running_call());
}

void AgentReplay::begin_fold(Fold& fold) const {
  fold.samples_before = report_.host_samples.size();
  host_.begin_fold(fold);
}

void AgentReplay::save(Fold& fold) const {
  FoldedAgent& agent = fold.agent;
  agent.is_present = report_.has_agent;
  agent.samples.assign(report_.host_samples.begin() + static_cast<std::ptrdiff_t>(fold.samples_before),
                       report_.host_samples.end());
  agent.batches.assign(std::ranges::lower_bound(report_.batches, fold.start_span, {}, &SeenBatch::span),
                       report_.batches.end());
  agent.agents_peak = agents_peak_;
  agent.peak_rss = report_.peak_rss;
  agent.exit_time = report_.exit_time;
  agent.last_rise = report_.last_rise;
  agent.programs_from_cache.assign(report_.programs_from_cache.begin(), report_.programs_from_cache.end());
  place_finder_.save(fold);
  host_.save(fold);
}

void AgentReplay::restore(const Fold& fold) {
  const FoldedAgent& agent = fold.agent;
  if (agent.is_present) report_.has_agent = true;
  report_.host_samples.insert(report_.host_samples.end(), agent.samples.begin(), agent.samples.end());
  for (const SeenBatch& batch : agent.batches) note_batch(batch.size, batch.span);
}

void AgentReplay::resume(Fold& fold, XlaJoin& programs) {
  const FoldedAgent& agent = fold.agent;
  agents_peak_ = agent.agents_peak;
  report_.peak_rss = agent.peak_rss;
  report_.exit_time = agent.exit_time;
  report_.last_rise = agent.last_rise;
  report_.programs_from_cache.insert(agent.programs_from_cache.begin(), agent.programs_from_cache.end());
  place_finder_.restore(fold, code_);
  host_.restore(fold);

  std::vector<BlockId> blocks{BlockId{}};
  for (const FoldedBlock& block : fold.books.blocks) {
    const bool has_plan = programs.has_size(block.bytes);
    blocks.push_back(has_plan ? programs.find(block.bytes, code_, code_.graph_of(block.function)) : BlockId{});
  }
  fold.for_each_buffer([&](Buffer& buffer) {
    buffer.block = buffer.block.index < blocks.size() ? blocks[buffer.block.index] : BlockId{};
    if (names_[buffer.block].bytes > buffer.bytes) buffer.block = {};
  });
}

void PlaceFinder::save(Fold& fold) const {
  // tf.data starts new ones for each epoch, and those with the highest ids are the ones that still run.
  constexpr size_t kMostThreads = 256;
  FoldedAgent& agent = fold.agent;
  for (const RunningOp& op : running_) agent.running.push_back({op.thread, op.site.id, op.began});
  for (const auto& [thread, work] : work_by_thread_) {
    if (work != ThreadWork::kUnknown) agent.threads.emplace_back(thread, work == ThreadWork::kInput);
  }
  std::ranges::sort(agent.threads, std::greater());
  agent.threads.resize(std::min(agent.threads.size(), kMostThreads));
  agent.input_place = input_place_;
  agent.made_by_datasets.assign(made_by_datasets_.begin(), made_by_datasets_.end());
}

void PlaceFinder::restore(const Fold& fold, const JobCode& code) {
  const FoldedAgent& agent = fold.agent;
  running_.clear();
  for (const FoldedOp& op : agent.running) begin_op(op.thread, code.site(op.site), op.began);
  for (const auto& [thread, is_input] : agent.threads)
    work_by_thread_[thread] = is_input ? ThreadWork::kInput : ThreadWork::kKernels;
  input_place_ = agent.input_place;
  made_by_datasets_.insert(agent.made_by_datasets.begin(), agent.made_by_datasets.end());
  for (const int64_t id : fold.steps.dataset_calls) dataset_calls_.at(IntegerHash()(id) % dataset_calls_.size()) = id;
}

void HostTracker::begin_fold(Fold& fold) const { fold.sizes_before = sizes_in_order_.size(); }

void HostTracker::save(Fold& fold) const {
  fold.agent.new_sizes.assign(sizes_in_order_.begin() + static_cast<std::ptrdiff_t>(fold.sizes_before),
                              sizes_in_order_.end());
  std::ranges::sort(fold.agent.new_sizes);
  fold.agent.has_new_size = has_new_size_;
  for (AllocatorId id; id.index < pools_.size(); ++id.index) {
    const Pool& pool = pools_[id.index];
    if (pool.residency == Residency::kNotAsked) continue;
    FoldedHostPool& saved = fold.agent.pools.emplace_back(FoldedHostPool{id, pool.resident});
    for (const auto& [address, region] : pool.regions) saved.regions.push_back({address, region.size, region.used});
  }
}

void HostTracker::restore(const Fold& fold) {
  for (const FoldedHostPool& saved : fold.agent.pools) {
    Pool& pool = pool_of(saved.allocator);
    pool.resident = saved.resident;
    for (const FoldedRegion& region : saved.regions) pool.regions[region.address] = {region.bytes, region.used};
  }
  for (const Bytes size : fold.agent.new_sizes) note_size(size);
  has_new_size_ = fold.agent.has_new_size;
}

}  // namespace mlog

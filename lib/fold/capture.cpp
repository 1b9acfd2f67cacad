#include "fold/capture.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <utility>

#include "kernels/entries.h"
#include "memlog.pb.h"
#include "replay/events/run_replay.h"

namespace mlog {
namespace {

constexpr size_t kMostKindsWithSize = 50'000;

// The spans, the samples and the batches of a fold say all that these did.
bool is_summed_up(const ::memlog::Record& fact) {
  return fact.has_iteration() || fact.has_end_of_data() || fact.has_host_memory() || fact.has_rss_rise() ||
         fact.has_batch();
}

// The addresses mean nothing once the buffers have been found.
PlacedFact as_stored(PlacedFact placed) {
  auto message = std::make_shared<::memlog::Record>(*placed.fact.message);
  message->clear_time_micros();
  if (message->has_holder()) {
    message->mutable_holder()->clear_address();
    message->mutable_holder()->clear_jax_array();
    message->mutable_holder()->clear_buffer();
  }
  placed.fact.message = std::move(message);
  return placed;
}

class ProcessCapture final : public ReplayWatcher {
 public:
  ProcessCapture(std::span<const RunOutline> runs, const OffsetRanges& ranges, const std::shared_ptr<Names>& names)
      : runs_(runs),
        ranges_(ranges),
        folds_(ranges.size()),
        recorder_(*names),
        replay_(*this, recorder_.observers(), names) {}

  template <typename Item>
  void add(Item&& item, Offset offset) {
    // The trace merger is far ahead of the books, and stands at the end of the fold now.
    if (pushed_ < ranges_.size() && offset >= ranges_[pushed_].end) {
      replay_.flush();
      if (pushed_ >= ended_count_) traced_.push_back(run_->save_pools(folds_[pushed_].fold));
      ++pushed_;
    }
    replay_.add(std::forward<Item>(item), offset);
  }
  StampedReplay& replay() { return replay_; }

  std::vector<CapturedFold> finish() {
    std::move(replay_).finish();
    for (size_t i = 0; i + 1 < folds_.size(); ++i) {
      if (folds_[i].run == folds_[i + 1].run) drop_what_later_fold_has(folds_[i].fold.books);
    }
    return std::move(folds_);
  }

 private:
  static void drop_what_later_fold_has(FoldedBooks& books) {
    books.peaks = {};
    for (FoldedSite& site : books.sites) site.levels.histories = {};
    books.sizes = {};
  }

  void on_run_begin(RunReplay& run) override { run_ = &run; }

  void before(int64_t stamp, RunReplay& run) override {
    if (is_open_ && stamp >= ranges_[ended_count_].end) end_fold(run);
    if (is_open_ || ended_count_ == ranges_.size() || stamp < ranges_[ended_count_].begin) return;
    CapturedFold& captured = folds_[ended_count_];
    captured.run = &runs_[ended_runs_];
    recorder_.begin(captured.fold, run, captured.run->spans);
    is_open_ = true;
  }

  void on_fact(const PlacedFact& placed) override {
    if (is_open_) FoldRecorder::add(placed, folds_[ended_count_].fold);
  }

  void on_run_end(RunReplay& run) override {
    if (is_open_) end_fold(run);
    ++ended_runs_;
  }

  void end_fold(RunReplay& run) {
    CapturedFold& captured = folds_[ended_count_++];
    Fold& fold = captured.fold;
    is_open_ = false;
    recorder_.end(fold, run, traced_.empty() ? TracedBuffers() : traced_.front());
    if (!traced_.empty()) traced_.pop_front();
    // Only the first step's is asked for.
    std::vector<SeenBatch>& batches = fold.agent.batches;
    std::erase_if(batches, [&](const SeenBatch& batch) { return batch.span < captured.run->first_step; });
    batches.resize(std::min<size_t>(batches.size(), 1));
  }

  std::span<const RunOutline> runs_;
  const OffsetRanges& ranges_;
  std::vector<CapturedFold> folds_;
  std::deque<TracedBuffers> traced_;  // At the ends of the folds that are not over yet.
  size_t pushed_ = 0;                 // Folds, of which the replay has been given all.
  size_t ended_count_ = 0;
  size_t ended_runs_ = 0;
  bool is_open_ = false;
  RunReplay* run_ = nullptr;
  FoldRecorder recorder_;
  StampedReplay replay_;  // Last, since it calls at once.
};

class LogCapture final : public ItemSink {
 public:
  LogCapture(const Outline& outline, const FoldPlan& plan, const std::shared_ptr<Names>& names) {
    for (size_t i = 0; i < plan.processes.size(); ++i)
      processes_.emplace_back(outline.processes[i], plan.processes[i], names);
  }

  std::vector<std::vector<CapturedFold>> finish() {
    std::vector<std::vector<CapturedFold>> folds;
    for (ProcessCapture& each : processes_) folds.push_back(each.finish());
    return folds;
  }

 private:
  void on_process(size_t /*process*/) override {}
  void on_item(const Record& record, OffsetRange place) override { processes_.at(process()).add(record, place.begin); }
  void on_end_of_batch() override { processes_.at(process()).replay().flush(); }

  void on_item(Notice notice, OffsetRange place) override {
    if (!is_start_or_end(notice)) return processes_.at(process()).add(std::move(notice), place.begin);
    for (ProcessCapture& each : processes_) each.replay().add(notice, place.begin);
  }

  std::deque<ProcessCapture> processes_;
};

}  // namespace

void FoldRecorder::begin(Fold& fold, RunReplay& run, std::span<const SpanOutline> spans) {
  run.begin_fold(fold);
  start_ = fold.start;
  totals_.emplace(spans, kMostKindsWithSize);
}

void FoldRecorder::add(const PlacedFact& placed, Fold& fold) {
  if (is_folded_away(placed.fact) && !is_summed_up(*placed.fact.message)) fold.agent.facts.push_back(as_stored(placed));
}

void FoldRecorder::end(Fold& fold, RunReplay& run, const TracedBuffers& traced) {
  FoldedBooks& books = fold.books;
  books.totals = std::move(totals_.value()).take();
  totals_.reset();
  for (const auto& [born, buffer] : std::exchange(earlier_, {})) books.buffers.push_back({buffer});
  books.peaks = peaks_.so_far();
  run.end_fold(fold, traced);
  // Like ones side by side make even columns.
  std::ranges::sort(books.buffers, {},
                    [](const FoldedBuffer& each) { return std::pair(kind_of(each.buffer), each.buffer.born); });
  std::ranges::stable_sort(books.totals, {}, [](const FoldedTotal& each) { return kind_of(each.example); });
}

void FoldRecorder::on_free(const Buffer& buffer, const Moment& moment) {
  count_ended(buffer, was_temporary(buffer, moment) ? buffer.bytes : 0);
}

void FoldRecorder::on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& /*moment*/) {
  count_ended(freed, 0);
  if (totals_ && survivor.born > start_) totals_->add({survivor, -1, -survivor.bytes, -survivor.requested});
  earlier_.erase(survivor.born);
}

void FoldRecorder::on_folded_total(const FoldedTotal& total) {
  if (totals_) totals_->add(total);
}

void FoldRecorder::count_ended(const Buffer& buffer, Bytes temporary) {
  if (!totals_) return;
  if (buffer.born > start_) return totals_->add({buffer, 1, buffer.bytes, buffer.requested, temporary});
  earlier_[buffer.born] = buffer;
}

void TotalsByKind::add(const FoldedTotal& total) {
  Fingerprint key = key_of(total, true);
  auto known = positions_.find(key);
  const bool loses_size = known == positions_.end() && totals_.size() >= most_ && total.example.block.empty();
  if (loses_size) known = positions_.find(key = key_of(total, false));
  if (known == positions_.end()) {
    positions_[key] = totals_.size();
    totals_.push_back(total);
    if (loses_size) totals_.back().example.shape = {};
    return;
  }
  FoldedTotal& sum = totals_[known->second];
  sum.count += total.count;
  sum.bytes += total.bytes;
  sum.requested += total.requested;
  sum.temporary += total.temporary;
}

// A role depends on where in the run a buffer is made, and on whether it outlives its step. The parts of XLA's block
// depend on its padding.
Fingerprint TotalsByKind::key_of(const FoldedTotal& total, bool with_size) const {
  const Buffer& buffer = total.example;
  const auto small = [](auto value) { return uint64_t{static_cast<uint8_t>(value)}; };
  const std::array key{
      pair_key(buffer.allocator.index, buffer.kernel.index),
      pair_key(buffer.place.index, buffer.later_name.index),
      pair_key(buffer.block.index, static_cast<uint32_t>(buffer.dtype.number)),
      pair_key(spans_.empty() ? 0 : spans_[buffer.owner].part, with_size ? buffer.shape.index : 0),
      with_size ? static_cast<uint64_t>(buffer.block.empty() ? buffer.requested : buffer.bytes) : UINT64_MAX,
      small(buffer.origin) | small(buffer.phase) << 8 | small(buffer.reach) << 16 |
          small(buffer.special_step_id) << 24 | small(total.temporary > 0) << 32};
  return hash_text({reinterpret_cast<const char*>(key.data()), sizeof(key)});
}

std::vector<std::vector<CapturedFold>> capture_folds(Log& log, const Outline& outline, const FoldPlan& plan) {
  LogCapture capture(outline, plan, log.names);
  copy_records(log, capture);
  return capture.finish();
}

}  // namespace mlog

// Saves and restores the buffers and the figures: the trace merger, the ledger and the books.
#include <absl/container/btree_map.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "replay/events/ledger.h"
#include "replay/fold/fold.h"
#include "replay/fold/teller.h"

namespace mlog {
namespace {

// Finds a fold's buffers among those that were live as it began. Times may differ a little between the fold's writer
// and its reader, so a birth tells only where nothing else does.
class EarlierBuffers {
 public:
  explicit EarlierBuffers(Books& books) : books_(books) {}

  void add(const Buffer& buffer) {
    positions_.emplace(identity_of(buffer), all_.size());
    all_.push_back(buffer);
  }
  std::span<const Buffer> all() const { return all_; }

  // Gives it the beginning that it had here. Each is found only once.
  void recognise(Buffer& buffer, Time start) {
    if (buffer.born > start) return;
    const auto found = positions_.find(identity_of(buffer));
    // It was taken for freed, by a guess that only the folded events put right.
    if (found == positions_.end()) {
      buffer.counted_from = std::max(buffer.counted_from, start + 1);
      return;
    }
    const Buffer& earlier = all_[found->second];
    positions_.erase(found);
    buffer.born = earlier.born;
    buffer.owner = earlier.owner;
    const bool is_as_before = buffer.bytes == earlier.bytes && buffer.counted_from <= start;
    buffer.counted_from = is_as_before ? earlier.counted_from : std::max(buffer.counted_from, start + 1);
  }

 private:
  using Identity = std::tuple<AllocatorId, uint64_t, int64_t>;

  // The id of a traced buffer may only have been counted out, so its address says more.
  Identity identity_of(const Buffer& buffer) {
    if (buffer.address != 0)
      return {buffer.allocator, buffer.address, books_.is_traced(buffer.allocator) ? 0 : buffer.id};
    return {buffer.allocator, 0, buffer.id != 0 ? buffer.id : -buffer.born};
  }

  Books& books_;
  std::vector<Buffer> all_;
  absl::btree_multimap<Identity, size_t> positions_;
};

}  // namespace

TracedBuffers TraceMerger::save(Fold& fold) const {
  TracedBuffers buffers;
  for (AllocatorId id; id.index < pools_.size(); ++id.index) {
    const Pool& pool = pools_[id.index];
    if (!pool.traced && pool.regions.empty()) continue;
    FoldedPool saved{id, pool.traced,         pool.ids.last(), pool.allocations, pool.regions.joins(),
                     {}, pool.announced_frees};
    for (const auto& [start, end] : pool.regions.ends())
      saved.regions.push_back({start, static_cast<Bytes>(end - start)});
    fold.pools.push_back(std::move(saved));
    for (const TracedBuffer& buffer : pool.buffers.all()) {
      if (buffer.state != TracedState::kGone) buffers[{id, buffer.address}] = buffer;
    }
  }
  return buffers;
}

void TraceMerger::restore(const Fold& fold) {
  const auto is_usable = [](int64_t id) { return id >= 0 && id < INT64_MAX / 2; };
  for (const FoldedPool& saved : fold.pools) {
    queue_.begin_to_hold();
    Pool& pool = at_or_add(pools_, saved.allocator);
    pool.traced = saved.traced;
    if (is_usable(saved.last_id)) pool.ids.restart_at(saved.last_id);
    pool.allocations = saved.allocations;
    for (const FoldedRegion& region : saved.regions) pool.regions.add(region.address, region.bytes);
    if (saved.joins_regions) pool.regions.join_all();
    std::ranges::copy_if(saved.announced_frees, std::back_inserter(pool.announced_frees), is_usable);
  }
}

int64_t TraceMerger::restore(const FoldedBuffer& folded, size_t newer) {
  const Buffer& buffer = folded.buffer;
  Pool& pool = at_or_add(pools_, buffer.allocator);
  // One without an address is put beyond all real ones. Its free is then found by its size.
  uint64_t address = buffer.address;
  for (uint64_t spare = (uint64_t{1} << 63) + static_cast<uint64_t>(buffer.born);
       address == 0 || pool.buffers.at(address) != nullptr; spare += kOddMultiplier >> 8) {
    address = spare;
  }
  const auto id = static_cast<int64_t>(static_cast<uint64_t>(buffer.id) + static_cast<uint64_t>(folded.id_correction));
  const Ordinal long_ago = queue_.next_position() - EventQueue::kHeldEvents - 1;
  TracedBuffer& traced =
      pool.buffers.add({.id = id > 0 && id < INT64_MAX / 2 ? id : 0,
                        .address = address,
                        .requested = buffer.requested,
                        .bytes = buffer.bytes,
                        .serial = static_cast<Ordinal>(pool.allocations) - static_cast<Ordinal>(newer),
                        .queue_position = long_ago,
                        .live_position = long_ago,
                        .recorded = folded.recorded,
                        .raw = folded.raw,
                        .exact = folded.exact});
  if (!is_live(folded)) pool.buffers.guess_free(traced, long_ago);
  return pool.buffers.key_of(traced);
}

void Ledger::save(Fold& fold, const TracedBuffers& traced) {
  FoldedBooks& saved = fold.books;
  const auto with_trace = [&](const Buffer& buffer) {
    FoldedBuffer folded{.buffer = buffer, .traced = true};
    const auto known = traced.find({buffer.allocator, buffer.address});
    if (known == traced.end()) return folded;
    const TracedBuffer& own = known->second;
    return FoldedBuffer{buffer, false, true, own.recorded, own.raw, own.exact, own.id - buffer.id};
  };
  for (const auto& [key, buffer] : live_buffers().all_live()) {
    saved.buffers.push_back(key < 0 ? with_trace(*buffer) : FoldedBuffer{*buffer});
    saved.buffers.back().is_set_aside = books_.is_set_aside(*buffer);
  }
  for (const Buffer* freed : live_buffers().all_freed()) {
    if (freed->born > fold.start) saved.buffers.push_back({*freed});
  }
  for (const auto& [key, buffer] : guessed_) {
    if (buffer.address != 0) saved.guesses.push_back(with_trace(buffer));
  }
  std::ranges::sort(saved.guesses, {}, [](const FoldedBuffer& each) { return each.buffer.born; });
  saved.made_in_graphs = made_in_graphs_;
  saved.output_in_graphs = output_in_graphs_;
  saved.overflowing_sizes = overflowing_sizes_;
  books_.save(fold);
}

void Ledger::restore(Fold& fold, TraceMerger& merger, const Position& end) {
  FoldedBooks& saved = fold.books;
  EarlierBuffers earlier(books_);
  for (const auto& [key, buffer] : live_buffers().all_live()) {
    earlier.add(*buffer);
    live_buffers().remove(key, *live_buffers().find(buffer->allocator, key));
  }
  guessed_.clear();
  pending_deferred_frees_.clear();
  merger.restore(fold);

  std::vector<FoldedBuffer*> open;
  for (FoldedBuffer& folded : saved.buffers) {
    earlier.recognise(folded.buffer, fold.start);
    if (is_live(folded)) open.push_back(&folded);
  }
  for (FoldedBuffer& guess : saved.guesses) {
    if (guess.traced && !is_live(guess)) open.push_back(&guess);
  }
  std::ranges::sort(open, {}, [](const FoldedBuffer* each) { return each->buffer.born; });
  for (size_t i = 0; i < open.size(); ++i) {
    Buffer& buffer = open[i]->buffer;
    buffer.site = books_.site_of(buffer);
    const int64_t key =
        open[i]->traced ? merger.restore(*open[i], open.size() - 1 - i) : std::max<int64_t>(buffer.id, 0);
    if (!is_live(*open[i])) {
      guessed_[key_of_guess(buffer.allocator, key)] = buffer;
    } else if (key != 0 && live_buffers().find(buffer.allocator, key) == nullptr) {
      live_buffers().insert(key, buffer);
    } else {
      buffer.freed = fold.end;
      buffer.freed_span = fold.end_span();
    }
  }
  made_in_graphs_ = saved.made_in_graphs;
  output_in_graphs_ = saved.output_in_graphs;
  overflowing_sizes_ = saved.overflowing_sizes;
  books_.restore(fold, earlier.all(), end);
}

void Books::save(Fold& fold) {
  for (AllocatorId id; id.index < allocators_.size(); ++id.index) {
    AllocatorBooks& books = allocators_[id.index];
    const SpanHistory& history = books.spans.history();
    FoldedAccount saved{id,
                        {0,
                         books.has_buffers,
                         books.level.peak(),
                         books.reported_peak,
                         books.totals,
                         books.ids.census(),
                         {},
                         books.regions,
                         books.repeatable.peak()},
                        {},
                        books.ids.previous()};
    saved.account.history.segments.assign(
        std::ranges::lower_bound(history.segments, fold.start_span, {}, &Segment::span), history.segments.end());
    for (const auto& [span, overrun] : history.overruns) {
      const auto& earlier = fold.steps.earlier_spans;
      if (span >= fold.start_span || std::ranges::binary_search(earlier, span, {}, &std::pair<SpanIndex, Span>::first))
        saved.overruns.emplace_back(span, overrun);
    }
    std::ranges::sort(saved.overruns, {}, &std::pair<SpanIndex, Overrun>::first);
    fold.books.accounts.push_back(std::move(saved));
  }
  sites_.save(fold);
}

std::vector<SiteIndex> Books::add_sites_of(const Fold& fold) {
  for (const FoldedSite& site : fold.books.sites) of(site.key.allocator);
  return sites_.add_sites_of(fold);
}

void Books::restore(Fold& fold, std::span<const Buffer> before, const Position& end) {
  IntegerMap<Time, const Buffer*> by_birth;
  for (const Buffer& buffer : before) {
    by_birth[buffer.born] = &buffer;
    sites_.remove(buffer);
  }
  for (AllocatorBooks& books : allocators_) {
    books.level.set_live(0);
    books.repeatable.restart();
  }
  for (FoldedBuffer& folded : fold.books.buffers) {
    Buffer& buffer = folded.buffer;
    AllocatorBooks& books = of(buffer.allocator);
    if (buffer.origin != Origin::kUnsized || is_live(folded)) buffer.site = site_of(buffer);
    if (const auto earlier = by_birth.find(buffer.born); earlier != by_birth.end()) {
      if (earlier->second->counted_from != buffer.counted_from) keep_ended(*earlier->second, buffer.counted_from, true);
      by_birth.erase(earlier);
    }
    if (is_live(folded)) {
      books.level.set_live(books.level.live() + buffer.bytes);
      books.repeatable.add_again(buffer, folded.is_set_aside);
      sites_.add(buffer, fold.end);
    } else {
      if (buffer.origin != Origin::kUnsized) sites_.note_size_of(buffer);
      buffers_.keep_freed(buffer);
    }
  }
  for (const auto& [born, unlisted] : by_birth) keep_ended(*unlisted, fold.start + 1, false);
  for (FoldedAccount& account : fold.books.accounts) restore_account(account, fold);
  sites_.restore(fold);
  fold.for_each_buffer([&](const Buffer& buffer) { of(buffer.allocator); });
  for (const GroupPeak& peak : fold.books.peaks) of(peak.member.allocator);
  if (!observers_.empty()) tell_of_fold(fold, before, now_, observers_);

  while (peak_window_.last <= fold.end) take_next_window();
  now_ = end;
  active_in_span_.clear();
  for (AllocatorId id; id.index < allocators_.size(); ++id.index) {
    if (allocators_[id.index].spans.has_begun(now_.span)) active_in_span_.push_back(id);
  }
}

void Books::keep_ended(Buffer buffer, Time end, bool is_superseded) {
  buffer.freed = end;
  buffer.freed_span = now_.span;
  buffer.superseded = is_superseded;
  buffers_.keep_freed(buffer);
}

void Books::restore_account(FoldedAccount& folded, const Fold& fold) {
  Account& account = folded.account;
  AllocatorBooks& books = of(folded.allocator);
  books.has_buffers = account.has_buffers;
  books.reported_peak = account.reported_peak;
  books.totals = account.totals;
  books.regions = account.regions;
  books.ids.restore(account.ids, folded.previous_id);
  books.repeatable.note_most_set_aside(account.repeatable.python_data);
  SpanHistory& history = books.spans.history();
  std::erase_if(account.history.segments, [&](const Segment& segment) { return segment.span < fold.start_span; });
  for (const Segment& segment : account.history.segments) {
    if (books.spans.has_begun(segment.span)) history.segments.pop_back();
    if (history.segments.empty() || history.segments.back().span < segment.span) history.segments.push_back(segment);
  }
  for (const auto& [span, overrun] : folded.overruns) history.overruns[span] = overrun;
  seek_peak(books.level, account.peak, &Segment::peak, account, fold);
  seek_peak(books.repeatable.level(), account.repeatable.requested, &Segment::repeatable_peak, account, fold);
}

// The fold has the buffers of the whole run's peak. Of a peak in other windows it has only the size.
void Books::seek_peak(PeakTracker& tracker, const AllocatorPeak& of_run, Bytes Segment::*peak, const Account& account,
                      const Fold& fold) const {
  const auto is_in_window = [&](Time time) {
    const auto later = std::ranges::lower_bound(later_windows_, time, std::greater(), &TimeWindow::first);
    return peak_window_.contains(time) || (later != later_windows_.end() && later->contains(time));
  };
  if (fold.has_time(of_run.time) && is_in_window(of_run.time)) tracker.offer(of_run);
  const auto offer = [&](Bytes bytes, SpanIndex span) {
    const Time time = span == fold.start_span ? fold.start + 1 : fold.span(span).first;
    if (is_in_window(time)) tracker.offer({bytes, time, span, span, false, true});
  };
  const bool begins_with_span = !fold.steps.spans.empty() && fold.steps.spans.front().first == fold.start + 1;
  auto segment = account.history.segments.begin();
  for (SpanIndex span = fold.start_span; span <= fold.end_span(); ++span) {
    while (segment != account.history.segments.end() && segment->span < span) ++segment;
    if (span == fold.start_span && begins_with_span) continue;
    if (segment == account.history.segments.end()) {
      offer(tracker.live(), span);
    } else if (segment->span == span) {
      offer((*segment).*peak, span);
    } else if (peak == &Segment::peak) {
      offer(segment->start, span);
    }
  }
}

void RepeatableLevel::restart() {
  level_.set_live(0);
  set_aside_.clear();
  bytes_set_aside_ = 0;
}

void RepeatableLevel::add_again(const Buffer& buffer, bool was_set_aside) {
  if (!was_set_aside || !set_aside(buffer)) level_.set_live(level_.live() + buffer.requested);
}

void SiteTracker::save(Fold& fold) const {
  FoldedBooks& books = fold.books;
  for (SiteIndex index = 0; index < sites_.size(); ++index) {
    const TrackedSite& site = sites_[index];
    books.sites.push_back({site.key, site.peak, site.peak_time, site_levels_.save(index)});
  }
  for (LevelTracker::Set set = 0; set < sizes_.size(); ++set)
    books.sizes.push_back({sizes_[set].first, sizes_[set].second, size_levels_.save(set)});
  books.tick = site_levels_.tick();
  books.stretch_starts = stretch_starts_;
  books.stretch_length = stretch_length_;
  books.allocations_in_stretch = allocations_in_stretch_;
}

std::vector<SiteIndex> SiteTracker::add_sites_of(const Fold& fold) {
  std::vector<SiteIndex> indexes;
  for (const FoldedSite& site : fold.books.sites) indexes.push_back(site_of(site.key));
  return indexes;
}

void SiteTracker::restore(const Fold& fold) {
  const FoldedBooks& books = fold.books;
  for (const FoldedSite& saved : books.sites) {
    const SiteIndex index = site_of(saved.key);
    sites_[index].peak = saved.peak;
    sites_[index].peak_time = saved.peak_time;
    site_levels_.restore(index, saved.levels, books.tick);
  }
  for (const FoldedSize& saved : books.sizes)
    size_levels_.restore(set_of_size(saved.allocator, saved.band), saved.levels, books.tick);
  if (!books.stretch_starts.empty()) stretch_starts_ = books.stretch_starts;
  stretch_length_ = std::max<int64_t>(books.stretch_length, 1);
  allocations_in_stretch_ = std::min(books.allocations_in_stretch, stretch_length_);
  span_numbers_.add_those_of(fold.steps.merged, fold.start_span, fold.steps.spans);
}

FoldedLevels LevelTracker::save(Set set) const {
  const Tracked& tracked = sets_[set];
  return {histories_[set],
          {0, 0, tracked.lowest.requested, tracked.lowest.held, tracked.lowest.buffers},
          tracked.longest_life_in_spans,
          tracked.longest_life_in_events};
}

void LevelTracker::restore(Set set, const FoldedLevels& levels, uint32_t tick) {
  tick_ = tick;
  Tracked& tracked = touch(set);
  tracked.lowest = {levels.lowest.requested, levels.lowest.held, levels.lowest.buffers};
  tracked.longest_life_in_spans = levels.longest_life_in_spans;
  tracked.longest_life_in_events = levels.longest_life_in_events;
  histories_[set] = levels.histories;
  if (histories_[set].by_step.points.empty()) histories_[set].by_step.thinned = false;
}

}  // namespace mlog

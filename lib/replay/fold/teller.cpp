#include "replay/fold/teller.h"

#include <algorithm>
#include <functional>
#include <tuple>
#include <vector>

namespace mlog {
namespace {

// When a span of the fold's was over. Merged ones all end together.
std::vector<Time> ends_of_spans(const Fold& fold) {
  std::vector<Time> ends;
  for (const Span& next : fold.steps.spans) ends.push_back(next.first - 1);
  ends.push_back(fold.end);
  for (const SpanNumbers::Merged& merged : fold.steps.merged) {
    if (merged.first <= fold.start_span || merged.end <= merged.first || merged.end > fold.end_span() + 1) continue;
    for (SpanIndex span = merged.first; span < merged.end; ++span)
      ends[span - fold.start_span] = ends[merged.end - 1 - fold.start_span];
  }
  return ends;
}

bool look_alike(const Buffer& a, const Buffer& b) {
  return a.bytes == b.bytes && a.kernel == b.kernel && a.later_name == b.later_name && a.place == b.place &&
         a.origin == b.origin;
}

class FoldTeller {
 public:
  FoldTeller(const Fold& fold, std::span<BufferObserver* const> observers, const Position& start)
      : fold_(fold), observers_(observers), now_(start) {}

  void tell(std::span<const Buffer> before) {
    IntegerMap<Time, const Buffer*> unseen;
    for (const Buffer& buffer : before) {
      unseen[buffer.born] = &buffer;
      at_or_add(live_, buffer.allocator) += buffer.bytes;
    }
    for (const FoldedBuffer& folded : fold_.books.buffers) {
      const Buffer& buffer = folded.buffer;
      const auto earlier = unseen.find(buffer.born);
      if (earlier != unseen.end() && earlier->second->allocator == buffer.allocator) {
        changes_.push_back({fold_.start + 1, Change::kAmend, &buffer, earlier->second});
        if (!is_live(folded)) changes_.push_back({std::max(buffer.freed, fold_.start + 1), Change::kFree, &buffer});
        unseen.erase(earlier);
      } else if (is_live(folded)) {
        changes_.push_back({std::max(buffer.born, fold_.start + 1), Change::kAllocate, &buffer});
      }
    }
    for (const auto& [born, buffer] : unseen) changes_.push_back({fold_.start + 1, Change::kFree, buffer});
    add_levels();
    std::ranges::sort(changes_, {}, [](const Change& each) {
      return std::tuple(each.time, each.kind, each.buffer == nullptr ? 0 : each.buffer->born, each.allocator);
    });
    for (const Change& change : changes_) tell(change);
    for (BufferObserver* observer : observers_) {
      for (const FoldedTotal& total : fold_.books.totals) observer->on_folded_total(total);
      for (const GroupPeak& peak : fold_.books.peaks) observer->on_folded_peak(peak);
    }
  }

 private:
  struct Change {
    enum Kind : uint8_t { kAmend, kFree, kAllocate, kLevel };
    Time time;
    Kind kind;
    const Buffer* buffer = nullptr;
    const Buffer* before = nullptr;
    AllocatorId allocator = buffer->allocator;
    Bytes level = 0;
  };

  void add_levels() {
    const std::vector<Time> ends = ends_of_spans(fold_);
    for (const FoldedAccount& folded : fold_.books.accounts) {
      const size_t first = changes_.size();
      for (const Segment& segment : folded.account.history.segments) {
        const Time end = ends[segment.span - fold_.start_span];
        if (end <= fold_.start) continue;
        if (changes_.size() == first || changes_.back().time != end)
          changes_.push_back({end, Change::kLevel, nullptr, nullptr, folded.allocator});
        changes_.back().level = std::max(changes_.back().level, segment.peak);
      }
    }
  }

  Moment moment_of(const Change& change, Bytes gain) {
    for (; now_.span < fold_.end_span() && fold_.span(now_.span + 1).first <= change.time; ++now_.span) {
      const SpanKind kind = fold_.span(now_.span + 1).kind;
      if (kind != SpanKind::kAfterLoop && kind != SpanKind::kDatasetCall) now_.last_possible_step = now_.span + 1;
    }
    return {
        change.time, now_.span, now_.last_possible_step, now_.time_micros, at_or_add(live_, change.allocator) += gain,
        true};
  }

  void tell_all(const std::function<void(BufferObserver&)>& tell_one) {
    for (BufferObserver* observer : observers_) tell_one(*observer);
  }

  void tell(const Change& change) {
    if (change.kind == Change::kLevel) {
      const Moment moment = moment_of(change, 0);
      return tell_all([&](BufferObserver& each) { each.on_folded_level(change.allocator, change.level, moment); });
    }
    Buffer buffer = *change.buffer;
    if (change.kind == Change::kFree) {
      const Moment moment = moment_of(change, -buffer.bytes);
      if (buffer.freed == kNever) buffer.freed_span = moment.span;
      buffer.freed = change.time;
      tell_all([&](BufferObserver& each) { each.on_free(buffer, moment); });
    } else if (change.kind == Change::kAllocate) {
      const Moment moment = moment_of(change, buffer.bytes);
      tell_all([&](BufferObserver& each) { each.on_allocate(buffer, moment); });
      // It was taken for freed as the fold began, and has been counted.
      const FoldedTotal once_too_often{buffer, -1, -buffer.bytes, -buffer.requested};
      if (buffer.born <= fold_.start) tell_all([&](BufferObserver& each) { each.on_folded_total(once_too_often); });
    } else if (!look_alike(buffer, *change.before)) {
      buffer.freed = kNever;
      const Moment moment = moment_of(change, buffer.bytes - change.before->bytes);
      tell_all([&](BufferObserver& each) { each.on_amend(*change.before, buffer, moment); });
    }
  }

  const Fold& fold_;
  std::span<BufferObserver* const> observers_;
  Position now_;
  std::vector<Bytes> live_;  // By allocator.
  std::vector<Change> changes_;
};

}  // namespace

void tell_of_fold(const Fold& fold, std::span<const Buffer> before, const Position& start,
                  std::span<BufferObserver* const> observers) {
  FoldTeller(fold, observers, start).tell(before);
}

}  // namespace mlog

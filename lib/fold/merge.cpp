#include "fold/merge.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <tuple>
#include <utility>

#include "fold/span_rows.h"
#include "memlog.pb.h"
#include "replay/events/site_tracker.h"
#include "replay/fold/columns.h"

namespace mlog {
namespace {

// Gives the like spans of a row one position, from 0. A call stays behind the iteration that it was made in.
std::vector<SpanIndex> positions_in(const Fold& fold, const SpanRow& row) {
  using Kind = std::tuple<SpanKind, int64_t, bool>;
  const auto kind_of_span = [](const Span& span) {
    return Kind(span.kind, span.is_from_agent() ? span.step_id : span.function, span.announced);
  };
  std::map<Kind, SpanIndex> first_of_iteration;
  std::map<std::pair<SpanIndex, Kind>, SpanIndex> first_alike;
  std::vector<std::pair<SpanIndex, SpanIndex>> order;
  SpanIndex iteration = 0;
  for (SpanIndex index = row.first; index < row.end; ++index) {
    const Span& span = fold.span(index);
    if (span.is_from_agent()) iteration = first_of_iteration.try_emplace(kind_of_span(span), index).first->second;
    // A step of calls or markers may have iterations inside, and is still one kind of span.
    const bool is_like_first = kind_of_span(span) == kind_of_span(fold.span(row.first)) && !span.is_from_agent();
    const SpanIndex within = is_like_first ? 0 : iteration;
    order.emplace_back(within, first_alike.try_emplace({within, kind_of_span(span)}, index).first->second);
  }
  const std::set sorted(order.begin(), order.end());
  const std::vector distinct(sorted.begin(), sorted.end());
  std::vector<SpanIndex> positions;
  positions.reserve(order.size());
  for (const auto& own : order)
    positions.push_back(static_cast<SpanIndex>(std::ranges::lower_bound(distinct, own) - distinct.begin()));
  return positions;
}

// A row whose spans stand for more than themselves.
struct MergedRow {
  SpanRow row;
  TimeWindow time;
  SpanNumbers::Merged spans;  // By their new indexes.
};

// Moves the births of the buffers that outlive a run of steps. The reader gives each of its steps an equal part of the
// time, and tells a buffer's step by the part that it is born in.
class PileSpreader {
 public:
  PileSpreader(const Fold& fold, std::span<const MergedRow> rows, std::span<const SpanIndex> new_spans)
      : fold_(fold), rows_(rows), new_spans_(new_spans) {}

  void add_new_births(IntegerMap<Time, Time>& births) {
    std::vector<const Buffer*> moved;
    for (const FoldedBuffer& each : fold_.books.buffers) {
      const MergedRow* row = row_of(each.buffer);
      if (row != nullptr && each.buffer.freed > row->time.last && each.buffer.counted_from == each.buffer.born) {
        moved.push_back(&each.buffer);
      } else {
        taken_.insert(each.buffer.born);
      }
    }
    // They are in order of kind, and then of birth.
    for (auto first = moved.begin(), end = first; first != moved.end(); first = end) {
      const MergedRow& row = *row_of(**first);
      end = std::find_if(first, moved.end(), [&](const Buffer* each) {
        return row_of(*each) != &row || kind_of(*each) != kind_of(**first);
      });
      spread({first, end}, row, births);
    }
  }

 private:
  const MergedRow* row_of(const Buffer& buffer) const {
    const auto row =
        std::ranges::lower_bound(rows_, buffer.born, {}, [](const MergedRow& each) { return each.time.last; });
    return row != rows_.end() && row->time.contains(buffer.born) ? &*row : nullptr;
  }

  // How many of the row's steps had begun by this time, less one.
  int64_t step_at(Time time, const MergedRow& row) const {
    int64_t steps = 0;
    for (SpanIndex index = row.row.first; index < row.row.end && fold_.span(index).first <= time; ++index) {
      const Span& span = fold_.span(index);
      if (new_spans_[index] == row.spans.first)
        steps += 1 + TimeWindow{span.first, span.last}.part_at(time, span.count);
    }
    return steps - 1;
  }

  void spread(std::span<const Buffer* const> pile, const MergedRow& row, IntegerMap<Time, Time>& births) {
    const Time length = row.time.length_of_part(step_at(row.time.last, row) + 1);
    const int64_t first = step_at(pile.front()->born, row);
    const int64_t steps = step_at(pile.back()->born, row) - first + 1;
    const int64_t count = std::ssize(pile);
    const Time stride = count > steps ? std::max<Time>(steps * length / count, 1)
                                      : (steps - 1) * length / std::max<int64_t>(count - 1, 1);
    Time born = row.time.first + first * length + 1;
    // Another pile may have these very times.
    while (taken_.contains(born)) ++born;
    for (const Buffer* buffer : pile) {
      Time own = born;
      while (!taken_.insert(own).second) ++own;
      births[buffer->born] = own;
      born += stride;
    }
  }

  const Fold& fold_;
  std::span<const MergedRow> rows_;
  std::span<const SpanIndex> new_spans_;
  IntegerSet<Time> taken_;
};

// Sorts the items by their spans, and joins those that have the same one into the first of them.
template <typename Item, typename SpanOf, typename Join>
void join_by_span(std::vector<Item>& items, SpanOf span_of, Join join) {
  if (!std::ranges::is_sorted(items, {}, span_of)) std::ranges::stable_sort(items, {}, span_of);
  size_t kept = 0;
  for (const Item& item : items) {
    const SpanIndex span = std::invoke(span_of, item);
    if (kept > 0 && span != 0 && std::invoke(span_of, items[kept - 1]) == span) {
      join(items[kept - 1], item);
    } else {
      items[kept++] = item;
    }
  }
  items.resize(kept);
}

void join_spans(Fold& fold, std::span<const SpanIndex> new_indexes, std::span<const MergedRow> rows) {
  std::vector<Span> spans;
  for (size_t i = 0; i < new_indexes.size(); ++i) {
    const Span& span = fold.steps.spans[i];
    const size_t position = new_indexes[i] - fold.start_span - 1;
    if (position >= spans.size()) spans.resize(position + 1, {.count = 0});
    Span& joined = spans[position];
    if (joined.count == 0) {
      joined = span;
    } else {
      joined.count += span.count;
      joined.last = std::max(joined.last, span.last);
    }
  }
  for (size_t i = spans.size(); i-- > 1;) spans[i - 1].first = std::min(spans[i - 1].first, spans[i].first);
  fold.steps.merged.clear();
  for (const MergedRow& row : rows) {
    fold.steps.merged.push_back(row.spans);
    spans[row.spans.first - fold.start_span - 1].last = row.time.last;
  }
  fold.steps.spans = std::move(spans);
}

const MergedRow* row_with(SpanIndex new_span, std::span<const MergedRow> rows) {
  const auto row = std::ranges::upper_bound(rows, new_span, {}, [](const MergedRow& each) { return each.spans.end; });
  return row != rows.end() && row->spans.first <= new_span ? &*row : nullptr;
}

void join_rounds(std::vector<Round>& rounds, std::span<const MergedRow> rows) {
  // Those of a loop inside a step have no spans, and come last.
  const auto without_span = std::ranges::find(rounds, SpanIndex{0}, &Round::span);
  const std::vector<Round> last(without_span, rounds.end());
  rounds.erase(without_span, rounds.end());
  join_by_span(rounds, &Round::span, [](Round& joined, const Round& round) {
    joined.count += round.count;
    joined.time.last = round.time.last;
    if (round.begins_pass) joined.begins_pass = true;
  });
  for (Round& round : rounds) {
    const MergedRow* row = row_with(round.span, rows);
    if (row != nullptr && row->spans.first == round.span) round.time.last = std::max(round.time.last, row->time.last);
  }
  rounds.insert(rounds.end(), last.begin(), last.end());
}

// A buffer's birth may be moved to anywhere in its row, and must stay in the round that is around that.
void end_rounds_with_rows(FoldedLoop& loop, std::span<const MergedRow> rows) {
  std::vector<Round>& rounds = loop.loop.phase.rounds;
  const auto extend = [&](Time first, Time& last, size_t next) {
    const auto row = std::ranges::lower_bound(rows, last, {}, [](const MergedRow& each) { return each.time.last; });
    if (row == rows.end() || !row->time.contains(last) || first >= row->time.first) return;
    last = std::max(last, std::min(row->time.last, next < rounds.size() ? rounds[next].time.first - 1 : kNever));
  };
  if (loop.earlier_rounds > 0) extend(0, loop.end_of_earlier, 0);
  for (size_t i = 0; i < rounds.size(); ++i) extend(rounds[i].time.first, rounds[i].time.last, i + 1);
}

void join_figures(FoldedAccount& folded, std::span<const MergedRow> rows) {
  std::vector<Segment>& segments = folded.account.history.segments;
  // Whichever comes first once they are sorted must begin as the row does.
  std::map<const MergedRow*, Bytes> starts;
  for (const Segment& segment : segments) starts.try_emplace(row_with(segment.span, rows), segment.start);
  starts.erase(nullptr);
  join_by_span(segments, &Segment::span, [](Segment& joined, const Segment& segment) {
    joined.peak = std::max(joined.peak, segment.peak);
    joined.repeatable_peak = std::max(joined.repeatable_peak, segment.repeatable_peak);
    joined.allocated += segment.allocated;
  });
  for (Segment& segment : segments) {
    if (const auto start = starts.extract(row_with(segment.span, rows))) segment.start = start.mapped();
  }
  using SpansOverrun = std::pair<SpanIndex, Overrun>;
  join_by_span(folded.overruns, &SpansOverrun::first, [](SpansOverrun& joined, const SpansOverrun& each) {
    joined.second.allocated += each.second.allocated;
    joined.second.peak_in_last_span = std::max(joined.second.peak_in_last_span, each.second.peak_in_last_span);
  });
}

// Keeps the first of each row, those that a walk follows, and one now and then.
void thin_host_samples(Fold& fold, std::span<const Time> starts, Time between) {
  std::set<Time> walks;
  for (const PlacedFact& each : fold.agent.facts) {
    if (each.fact.message->has_heap_walk()) walks.insert(each.time);
  }
  std::vector<HostSample> kept;
  Time next_with_malloc = 0;
  for (size_t i = 0; i < fold.agent.samples.size(); ++i) {
    const HostSample& sample = fold.agent.samples[i];
    const Time next = i + 1 == fold.agent.samples.size() ? kNever : fold.agent.samples[i + 1].time;
    const auto start = kept.empty() ? starts.end() : std::ranges::upper_bound(starts, kept.back().time);
    const auto walk = walks.lower_bound(sample.time);
    const bool is_due = kept.empty() || next == kNever || sample.time - kept.back().time >= between ||
                        (sample.malloc_free && sample.time >= next_with_malloc);
    if (is_due || (start != starts.end() && *start <= sample.time) || (walk != walks.end() && *walk <= next)) {
      kept.push_back(sample);
      if (sample.malloc_free) next_with_malloc = sample.time + between;
    } else {
      kept.back().count += sample.count;
      kept.back().new_sizes += sample.new_sizes;
    }
  }
  fold.agent.samples = std::move(kept);
}

// Each two points become the lower of them. The last stays as it is.
void thin_levels(FoldedLevels& levels) {
  constexpr size_t kMostPoints = 48;
  std::vector<LevelPoint>& points = levels.histories.by_step.points;
  while (points.size() > kMostPoints) {
    levels.histories.by_step.thinned = true;
    size_t kept = 0;
    for (size_t i = 0; i < points.size(); ++i) {
      if (i % 2 == 0 || i + 1 == points.size()) {
        points[kept++] = points[i];
      } else {
        lower_to(points[kept - 1], points[i]);
      }
    }
    points.resize(kept);
  }
}

// Of the buffers whose births were moved. Without its id or its address, a buffer's free can be matched only by size.
// So they are taken only from a pile of which no buffer has been freed in old age, and only where there is a trace.
void choose_piles(const Fold& fold, const IntegerMap<Time, Time>& moved, IntegerSet<Time>& chosen) {
  // Fewer are the job's state, or its queues.
  constexpr std::ptrdiff_t kFewestInPile = 64;
  constexpr uint32_t kSpansOfShortLife = 16;
  const std::vector<FoldedBuffer>& buffers = fold.books.buffers;
  for (auto first = buffers.begin(), end = first; first != buffers.end(); first = end) {
    end = std::find_if(first, buffers.end(),
                       [&](const FoldedBuffer& each) { return kind_of(each.buffer) != kind_of(first->buffer); });
    if (end - first < kFewestInPile) continue;
    for (const FoldedBuffer& each : std::span(first, end)) {
      const Buffer& buffer = each.buffer;
      if (!fold.has_time(buffer.born) || !moved.contains(buffer.born)) continue;
      const bool is_stuck =
          each.traced && fold.books.sites.at(buffer.site).levels.longest_life_in_spans <= kSpansOfShortLife;
      if (is_stuck || buffer.freed != kNever) chosen.insert(buffer.born);
    }
  }
}

void fold_piles(FoldedBooks& books, const IntegerSet<Time>& chosen, std::span<const SpanOutline> outline) {
  for (FoldedBuffer& each : books.buffers) {
    if (!chosen.contains(each.buffer.born)) continue;
    each = {.buffer = each.buffer, .traced = each.traced, .exact = each.exact};
    each.buffer.id = 0;
    each.buffer.address = 0;
    books.has_folded_piles = true;
  }
  TotalsByKind totals(outline, 0);
  for (const FoldedTotal& total : books.totals) totals.add(total);
  books.totals = std::move(totals).take();
}

}  // namespace

Fold FoldMerger::merge(const CapturedFold& captured) {
  if (std::exchange(run_, captured.run) != captured.run) {
    new_spans_.clear();
    next_span_ = 0;
    new_births_.clear();
    without_ids_.clear();
  }
  Fold fold = captured.fold;
  while (new_spans_.size() <= fold.start_span) new_spans_.push_back(next_span_++);

  std::vector<MergedRow> merged;
  std::vector<Time> starts;
  for (const SpanRow& row : choose_rows(fold, run_->spans, coarseness_.spans)) {
    const SpanIndex first = next_span_;
    for (const SpanIndex position : positions_in(fold, row)) {
      new_spans_.push_back(first + position);
      next_span_ = std::max(next_span_, first + position + 1);
    }
    const TimeWindow time{fold.span(row.first).first,
                          row.end > fold.end_span() ? fold.end : fold.span(row.end).first - 1};
    if (row.count > next_span_ - first) merged.push_back({row, time, {first, next_span_}});
    starts.push_back(time.first);
  }
  PileSpreader(fold, merged, new_spans_).add_new_births(new_births_);
  if (coarseness_.folds_piles) {
    choose_piles(fold, new_births_, without_ids_);
    fold_piles(fold.books, without_ids_, run_->spans);
  }
  if (coarseness_.thins_levels) {
    for (FoldedSite& site : fold.books.sites) thin_levels(site.levels);
    for (FoldedSize& size : fold.books.sizes) thin_levels(size.levels);
  }
  thin_host_samples(fold, starts, coarseness_.between_samples);

  const auto new_birth = [&](Time born) {
    const auto moved = new_births_.find(born);
    return moved == new_births_.end() ? born : moved->second;
  };
  renumber(fold, {std::identity(), new_birth, [&](int64_t span) { return new_spans_.at(static_cast<size_t>(span)); }});
  const auto new_indexes = std::span(new_spans_).subspan(fold.start_span + 1);
  fold.start_span = new_spans_[fold.start_span];
  join_spans(fold, new_indexes, merged);
  for (FoldedLoop& each : fold.steps.loops) {
    join_rounds(each.loop.phase.rounds, merged);
    end_rounds_with_rows(each, merged);
  }
  for (FoldedAccount& each : fold.books.accounts) join_figures(each, merged);
  return fold;
}

}  // namespace mlog

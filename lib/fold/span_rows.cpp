#include "fold/span_rows.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "memlog.pb.h"

namespace mlog {
namespace {

class RowChooser {
 public:
  RowChooser(const Fold& fold, std::span<const SpanOutline> outline, int64_t wanted) : wanted_(wanted) {
    // The rules count the steps in which a function was traced or a model made.
    std::set<SpanIndex> alone;
    for (const PlacedFact& each : fold.agent.facts) {
      if (!each.fact.message->has_holder() && !each.fact.message->has_heap_walk()) alone.insert(each.span);
    }
    for (const FoldedCall& call : fold.steps.open_calls) alone.insert(call.span);
    auto merged = fold.steps.merged.begin();
    for (SpanIndex span = fold.start_span + 1; span <= fold.end_span(); span = pieces_.back().end) {
      SpanRow piece{span,
                    span + 1,
                    0,
                    outline[span].series,
                    outline[span].is_step,
                    outline[span].stands_alone || alone.contains(span)};
      if (merged != fold.steps.merged.end() && merged->first == span)
        piece = {span, (merged++)->end, 0, piece.series, piece.is_step};
      for (SpanIndex each = span; each < piece.end; ++each) piece.count += fold.span(each).count;
      // The replay goes on in the last.
      if (piece.end > fold.end_span()) piece.stands_alone = true;
      if (steps_.empty() || piece.series != 0) {
        steps_.push_back(piece);
      } else {
        steps_.back().take_in(piece);
      }
      pieces_.push_back(piece);
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (i < 2 || i + 2 >= steps_.size()) steps_[i].stands_alone = true;
    }
  }

  std::vector<SpanRow> choose() {
    const std::vector<int64_t> passes = sizes_of_passes();
    bool is_open = false;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const SpanRow& step = steps_[i];
      if (step.stands_alone || step.count >= wanted_) {
        add_pieces_of(step);
        is_open = false;
        continue;
      }
      // Loops are mixed only where each of their passes is too short to be merged by itself.
      const bool leaves_long_pass =
          is_open && step.series != steps_[i - 1].series && std::max(passes[i - 1], passes[i]) >= wanted_;
      // What comes before a row's first step counts for the step before it, which must not get later ones' validation.
      const bool can_join = is_open && !leaves_long_pass && (rows_.back().is_step || !step.is_step);
      if (can_join && rows_.back().count < (step.series == rows_.back().series ? 1 : 2) * wanted_) {
        rows_.back().take_in(step);
      } else {
        rows_.push_back(step);
        is_open = true;
      }
    }
    return std::move(rows_);
  }

 private:
  // For each step, that of its loop's pass and of all that comes before the next. An epoch so has the size of its
  // steps.
  std::vector<int64_t> sizes_of_passes() const {
    std::vector<int64_t> sizes(steps_.size());
    std::map<uint32_t, int64_t> next_passes;  // By series: how far from the end each begins.
    int64_t behind = 0;
    for (size_t end = steps_.size(), first = end; end > 0; end = first) {
      const uint32_t series = steps_[end - 1].series;
      int64_t& next = next_passes.try_emplace(series, behind).first->second;
      for (; first > 0 && steps_[first - 1].series == series; --first) behind += steps_[first - 1].count;
      std::ranges::fill(std::span(sizes).subspan(first, end - first), behind - std::exchange(next, behind));
    }
    return sizes;
  }

  // One step may have any number of calls.
  void add_pieces_of(const SpanRow& step) {
    bool is_open = false;
    for (auto piece = std::ranges::lower_bound(pieces_, step.first, {}, &SpanRow::first);
         piece != pieces_.end() && piece->first < step.end; ++piece) {
      const bool can_join = !piece->stands_alone && piece->series == 0 && step.count > 2 * wanted_;
      if (is_open && can_join && rows_.back().count < wanted_) {
        rows_.back().take_in(*piece);
      } else {
        rows_.push_back(*piece);
        is_open = can_join;
      }
    }
  }

  int64_t wanted_;
  std::vector<SpanRow> pieces_;  // Single spans, and the runs of steps that were merged before.
  std::vector<SpanRow> steps_;
  std::vector<SpanRow> rows_;
};

}  // namespace

std::vector<SpanRow> choose_rows(const Fold& fold, std::span<const SpanOutline> outline, int64_t wanted) {
  return RowChooser(fold, outline, wanted).choose();
}

}  // namespace mlog

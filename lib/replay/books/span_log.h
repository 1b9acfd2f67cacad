#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "model/account.h"

namespace mlog {

// One allocator's figures span by span. All changes go to the span that was begun last.
class SpanLog {
 public:
  bool has_begun(SpanIndex span) const { return !history_.segments.empty() && history_.segments.back().span == span; }
  void begin(SpanIndex span, Bytes live, int64_t highest_id) {
    history_.segments.push_back({span, live, live, 0, highest_id});
  }

  void note_level(Bytes live) { current().peak = std::max(current().peak, live); }

  void add_allocated(SpanIndex owner, Bytes bytes) {
    if (owner == current().span) {
      current().allocated += bytes;
    } else {
      history_.overruns[owner].allocated += bytes;
    }
  }

  // A call that began in an earlier span is still running, so the level so far is its own too.
  void note_overrun(SpanIndex owner) { history_.overruns[owner].peak_in_last_span = current().peak; }

  // Ids count up, so even a buffer that was never logged as allocated can be placed in time.
  std::optional<SpanIndex> span_that_drew(int64_t id) const {
    const auto after = std::ranges::lower_bound(history_.segments, id, {}, &Segment::highest_id_before);
    if (after == history_.segments.begin()) return std::nullopt;
    return std::prev(after)->span;
  }

  SpanHistory take() { return std::move(history_); }

 private:
  Segment& current() { return history_.segments.back(); }

  SpanHistory history_;
};

}  // namespace mlog

#pragma once

#include "model/account.h"
#include "replay/books/position.h"

namespace mlog {

// One allocator's live bytes, and their highest point within a window of time.
class PeakTracker {
 public:
  explicit PeakTracker(TimeWindow window) : window_(window) {}

  // `owner` is that of the buffer that comes or goes.
  void change(Bytes bytes, SpanIndex owner, const Position& now) {
    live_ += bytes;
    if (live_ > peak_.bytes && window_.contains(now.time)) peak_ = {live_, now.time, now.span, owner, false};
  }

  // What is live as the window opens is its peak so far. `before` is the last event outside it.
  void open_window(const Position& before) {
    // The window's first event begins the next span.
    const SpanIndex first_span = before.span + 1;
    peak_ = {live_, before.time, first_span, first_span, true};
  }

  Bytes live() const { return live_; }
  const AllocatorPeak& peak() const { return peak_; }

 private:
  TimeWindow window_;
  Bytes live_ = 0;
  AllocatorPeak peak_;
};

}  // namespace mlog

// Decides which of a fold's spans are merged. A row begins with a step, or else lies within one.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fold/plan.h"
#include "replay/fold/fold.h"

namespace mlog {

// Spans in a row, from `first` up to `end`.
struct SpanRow {
  SpanIndex first = 0;
  SpanIndex end = 0;
  int64_t count = 0;  // That they stand for.
  uint32_t series = 0;
  bool is_step = false;
  bool stands_alone = false;

  void take_in(const SpanRow& next) {
    end = next.end;
    count += next.count;
    if (next.stands_alone) stands_alone = true;
  }
};

// They cover all the fold's spans, with about `wanted` in each.
std::vector<SpanRow> choose_rows(const Fold& fold, std::span<const SpanOutline> outline, int64_t wanted);

}  // namespace mlog

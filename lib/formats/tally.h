#pragma once

#include <fmt/format.h>

#include <string_view>

#include "base/text.h"
#include "model/notice.h"

namespace mlog {

// Counts one kind of defect, and remembers where it first occurred.
struct Tally {
  int64_t count = 0;
  int64_t first = 0;

  void add(int64_t position) {
    if (count == 0) first = position;
    ++count;
  }

  // Reports "3 damaged records skipped, the first at line 12".
  void report(RecordSink& sink, DefectKind kind, std::string_view noun, std::string_view fate,
              std::string_view unit) const {
    if (count == 0) return;
    std::string place = fmt::format("at {} {}", unit, first);
    if (count > 1) place.insert(0, "the first ");
    sink.on_notice(Defect{kind, count, fmt::format("{} {}, {}", count_of(count, noun), fate, place)});
  }
};

}  // namespace mlog

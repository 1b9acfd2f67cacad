// Makes folds coarser, for when each step's own totals would take too much room. A run of steps then has one span for
// all its like spans, and the buffers that it adds to a pile are spread evenly over its steps.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "fold/capture.h"

namespace mlog {

struct Coarseness {
  int64_t spans = 1;  // A run of steps has about so many.
  Time between_samples = 0;
  bool folds_piles = false;   // Their buffers lose ids and addresses, and the totals their shapes.
  bool thins_levels = false;  // A site's history keeps few points.

  bool operator==(const Coarseness&) const = default;
};

// For the folds of one process, in their order.
class FoldMerger {
 public:
  explicit FoldMerger(const Coarseness& coarseness) : coarseness_(coarseness) {}

  Fold merge(const CapturedFold& captured);

 private:
  Coarseness coarseness_;
  const RunOutline* run_ = nullptr;
  std::vector<SpanIndex> new_spans_;  // By a span's index in the run.
  SpanIndex next_span_ = 0;
  IntegerMap<Time, Time> new_births_;
  IntegerSet<Time> without_ids_;  // By their old births.
};

}  // namespace mlog

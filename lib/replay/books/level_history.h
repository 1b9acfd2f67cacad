#pragma once

#include <vector>

#include "model/site.h"

namespace mlog {

// A site's live bytes at the start of each possible step. Only changes are kept, and a long history is thinned
// to the lowest level in each stretch, so memory does not grow with sites times steps.
class LevelHistory {
 public:
  void record(const LevelPoint& point);
  // Makes the recent part as coarse as the rest, so that its noise is not mistaken for a rise.
  std::vector<LevelPoint> finish(uint32_t last_tick);

 private:
  void thin(uint32_t last_tick);

  std::vector<LevelPoint> points_;
  bool thinned_ = false;
};

}  // namespace mlog

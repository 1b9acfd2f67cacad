#include "replay/level_history.h"

#include <algorithm>
#include <bit>

namespace mlog {
namespace {

constexpr size_t kMaxPoints = 256;
constexpr uint32_t kStretches = 96;

}  // namespace

void LevelHistory::record(const Point& point) {
  if (point.requested == (points_.empty() ? 0 : points_.back().requested)) return;
  if (points_.size() == kMaxPoints) thin(UINT32_MAX);
  points_.push_back(point);
}

void LevelHistory::finish(uint32_t last_tick) {
  if (thinned_) thin(last_tick);
}

void LevelHistory::thin(uint32_t last_tick) {
  thinned_ = true;
  const uint32_t width = std::bit_ceil((points_.back().tick - points_.front().tick) / kStretches + 1);
  size_t kept = 0;
  for (size_t begin = 0, end = 0; begin < points_.size(); begin = end) {
    Point lowest = points_[begin];
    const uint32_t stretch = lowest.tick / width;
    for (end = begin; end < points_.size() && points_[end].tick / width == stretch; ++end) {
      lowest.requested = std::min(lowest.requested, points_[end].requested);
      lowest.held = std::min(lowest.held, points_[end].held);
      lowest.buffers = std::min(lowest.buffers, points_[end].buffers);
    }
    // The stretch's last level still counts if it holds through a quiet time.
    const Point last = points_[end - 1];
    const bool holds = (end < points_.size() ? points_[end].tick : last_tick) / width > stretch + 1;
    points_[kept++] = lowest;
    if (holds && last.requested != lowest.requested) points_[kept++] = last;
  }
  points_.resize(kept);
}

}  // namespace mlog

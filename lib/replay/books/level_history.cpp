#include "replay/books/level_history.h"

#include <algorithm>
#include <bit>

namespace mlog {
namespace {

constexpr size_t kMaxPoints = 256;
// Thinning leaves at most two points a stretch, so this frees at least a quarter of the room.
constexpr uint32_t kStretches = 96;

}  // namespace

void LevelHistory::record(const LevelPoint& point) {
  Bytes before = 0;
  if (!points_.empty()) before = points_.back().requested;
  if (point.requested == before) return;
  if (points_.size() == kMaxPoints) thin(UINT32_MAX);
  points_.push_back(point);
}

std::vector<LevelPoint> LevelHistory::finish(uint32_t last_tick) {
  if (thinned_) thin(last_tick);
  return std::move(points_);
}

void LevelHistory::thin(uint32_t last_tick) {
  thinned_ = true;
  const uint32_t width = std::bit_ceil((points_.back().tick - points_.front().tick) / kStretches + 1);
  size_t kept = 0;
  for (size_t begin = 0, end = 0; begin < points_.size(); begin = end) {
    LevelPoint lowest = points_[begin];
    const uint32_t stretch = lowest.tick / width;
    for (end = begin; end < points_.size() && points_[end].tick / width == stretch; ++end) {
      lowest.requested = std::min(lowest.requested, points_[end].requested);
      lowest.held = std::min(lowest.held, points_[end].held);
      lowest.buffers = std::min(lowest.buffers, points_[end].buffers);
    }
    // The stretch's last level still counts if it holds through a quiet time.
    const LevelPoint last = points_[end - 1];
    uint32_t next_change = last_tick;
    if (end < points_.size()) next_change = points_[end].tick;
    const bool holds = next_change / width > stretch + 1;
    points_[kept++] = lowest;
    if (holds && last.requested != lowest.requested) points_[kept++] = last;
  }
  points_.resize(kept);
}

}  // namespace mlog

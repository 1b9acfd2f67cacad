#include "replay/books/level_history.h"

#include <algorithm>
#include <bit>

namespace mlog {
namespace {

constexpr size_t kMaxPoints = 256;
// Thinning leaves at most two points a group, so this frees at least a quarter of the room.
constexpr uint32_t kThinnedGroups = 96;

bool same_level(const LevelPoint& a, const LevelPoint& b) {
  return a.requested == b.requested && a.buffers == b.buffers;
}

void lower_to(LevelPoint& point, const LevelPoint& other) {
  point.requested = std::min(point.requested, other.requested);
  point.held = std::min(point.held, other.held);
  point.buffers = std::min(point.buffers, other.buffers);
}

void thin(History& history, uint32_t last_tick) {
  history.thinned = true;
  std::vector<LevelPoint>& points = history.points;
  const uint32_t width = std::bit_ceil((points.back().tick - points.front().tick) / kThinnedGroups + 1);
  size_t kept = 0;
  for (size_t begin = 0, end = 0; begin < points.size(); begin = end) {
    LevelPoint lowest = points[begin];
    const uint32_t group = lowest.tick / width;
    for (end = begin; end < points.size() && points[end].tick / width == group; ++end) lower_to(lowest, points[end]);
    // The group's last level still counts if it holds through a quiet time.
    const LevelPoint last = points[end - 1];
    uint32_t next_change = last_tick;
    if (end < points.size()) next_change = points[end].tick;
    const bool holds = next_change / width > group + 1;
    points[kept++] = lowest;
    if (holds && !same_level(last, lowest)) points[kept++] = last;
  }
  points.resize(kept);
}

}  // namespace

void record_level(History& history, const LevelPoint& point) {
  if (!history.points.empty() && history.points.back().place == point.place) history.points.pop_back();
  LevelPoint before;
  if (!history.points.empty()) before = history.points.back();
  if (same_level(point, before)) return;
  if (history.points.size() == kMaxPoints) thin(history, UINT32_MAX);
  history.points.push_back(point);
}

void even_out(History& history, uint32_t last_tick) {
  if (history.thinned) thin(history, last_tick);
}

void join_pairs(History& history) {
  std::vector<LevelPoint> points;
  points.swap(history.points);
  LevelPoint before;
  for (size_t i = 0; i < points.size(); before = points[i++]) {
    LevelPoint joined = points[i];
    joined.place /= 2;
    const bool is_second_of_pair = points[i].place % 2 == 1;
    if (is_second_of_pair) {
      LevelPoint lower = joined;
      lower_to(lower, before);
      record_level(history, lower);
      ++joined.place;
    }
    record_level(history, joined);
  }
}

}  // namespace mlog

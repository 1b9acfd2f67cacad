// Describes how a figure has climbed over a run. It knows nothing of buffers, so that tensors and host memory are held
// to the same rules. docs/verdicts.md gives them in words.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace mlog {

// A figure at the start of each step, kept as its changes. Steps count from 0 here, and ranges leave out their end.
class Series {
 public:
  struct Point {
    int64_t step;
    int64_t value;
  };

  Series() = default;
  // Each value is an amount by which the figure moves. They may come in any order.
  static Series of_changes(std::vector<Point> changes);

  // The first is at step 0, and each differs from the one before.
  std::span<const Point> points() const { return points_; }
  // From the one that holds at `first`. Never empty.
  std::span<const Point> points_in(int64_t first, int64_t end) const;

  int64_t at(int64_t step) const { return points_in(step, step + 1).front().value; }
  int64_t lowest(int64_t first, int64_t end) const;
  int64_t highest(int64_t first, int64_t end) const;
  // The farthest that it falls below an earlier high.
  int64_t deepest_dip(int64_t first, int64_t end) const;
  // The first step at which it is at its highest.
  int64_t top_step(int64_t first, int64_t end) const;

 private:
  std::vector<Point> points_{{0, 0}};
};

// Weights, optimizer slots and constants appear in the first two steps.
constexpr int64_t kWarmUpSteps = 2;
// Two rises may be two things that are each made once.
constexpr int64_t kFewestRises = 3;
// Noise, and things that are made once, seldom give this many.
constexpr int64_t kManyRises = 5;

// What has settled by this step is warm-up too, as a cache that fills is. Only what follows can be growth.
constexpr int64_t middle_of(int64_t steps) { return steps / 2; }
// The steps at the end that may well do something else, such as saving the model.
constexpr int64_t last_moments_of(int64_t steps) { return steps / 10; }

// A rise is a step at which the figure goes up for good: it never again falls to the highest that it had reached at
// the rise before. So noise, or a sawtooth, has one at most.
struct Climb {
  int64_t start = 0;  // Its first rise; or earlier, if it was already climbing during warm-up.
  int64_t last_rise = 0;
  int64_t rises = 0;       // After warm-up.
  int64_t late_rises = 0;  // In the second half.
  int64_t gain = 0;
  double per_step = 0;
  std::optional<int64_t> period{};  // The steps from one rise to the next, if they are regular.
  bool goes_on = false;             // The next rise is not overdue.
  bool is_clear = false;            // It stands out from the dips, has lasted, and is not dying away.
  bool keeps_its_pace = false;      // In the last quarter.
};

// Many rises, or fewer regular ones.
bool is_convincing(int64_t rises, const Climb& climb);

// Whether the level of something that comes and goes is sure to be growing.
bool is_sure_level_climb(const Climb& climb, bool is_one_buffer);

// Nothing unless the figure rises in the second half of the `steps`. A climb goes on for `allowed_pause` steps after
// its last rise, or for longer if its own rhythm is slower.
std::optional<Climb> find_climb(const Series& series, int64_t steps, int64_t allowed_pause = 0);

// The step at which a figure that had been climbing falls by half or more, late in the run and for good.
std::optional<int64_t> find_release(const Series& series, int64_t steps);

}  // namespace mlog

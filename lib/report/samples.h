// An allocator's level at some moments, and how to keep fewer of them without losing a peak.
#pragma once

#include <deque>
#include <span>
#include <vector>

#include "model/buffer.h"
#include "model/steps.h"

namespace mlog {

// The level after all that happened at one time.
struct LevelSample {
  Time time = 0;
  int64_t changes = 0;  // The times at which the level was changed, up to this one, since sampling began.
  Bytes bytes = 0;
};

// The times, in order, at which stretches begin.
using Cells = std::vector<Time>;

// At most `count` of one length.
Cells even_cells(TimeWindow window, size_t count);
// About `count`, which are narrow both where each event has the same width and where each step has.
Cells cells_of_run(const Steps& steps, size_t count);
// From a step's first record until just before the next step's, or until the end of the run.
TimeWindow own_stretch_of(const Steps& steps, StepIndex step);

// Keeps the first sample, the last, and the first of each cell's highest. A level that holds through an empty cell is
// kept too. So about one for each cell is left.
void thin_samples(std::vector<LevelSample>& samples, const Cells& cells);
// The first of the highest, which is the one that `peak` tells of. There must be a sample.
size_t highest_sample(const std::vector<LevelSample>& samples);

// Follows a second pass over a log, to learn what was live at some of its moments.

// A stretch of time to sample. It keeps every change, unless there are more than `most`: then it is thinned to cells.
struct SampledWindow {
  TimeWindow window;
  size_t most = 0;
  Cells cells;
  std::vector<LevelSample> samples{};  // The first is the level just before the window.
  bool is_thinned = false;
};

struct SampledAllocator {
  AllocatorId allocator;
  std::vector<SampledWindow> windows;
  // All that are live at any sample, as they were when they ended. A role depends on that.
  std::deque<Buffer> buffers{};

  // Of the samples of all windows, in order.
  std::vector<Time> sample_times() const;
};

class SampleTracer final : public BufferObserver {
 public:
  explicit SampleTracer(std::vector<SampledAllocator> allocators);

  void on_allocate(const Buffer& buffer, const Moment& moment) override { sample(buffer.allocator, moment); }
  void on_free(const Buffer& buffer, const Moment& moment) override { end(buffer, moment); }
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void on_wrong_guess(const Buffer& freed, const Buffer& /*survivor*/, const Moment& moment) override {
    end(freed, moment);
  }

  // `lifetimes` are of the pass that it followed, and have the buffers that were never freed.
  std::vector<SampledAllocator> finish(const Lifetimes& lifetimes);

 private:
  struct Trace {
    SampledAllocator sampled;
    Bytes level = 0;
    std::vector<size_t> waiting{};  // The windows that have not begun, the earliest last.
    std::vector<size_t> open{};
    std::vector<Buffer> ended{};  // Not yet known to be live at a sample that stays.

    void begin_windows(Time now);
    void sort_out_ended();
  };

  Trace* trace_of(AllocatorId allocator);
  void sample(AllocatorId allocator, const Moment& moment);
  void end(const Buffer& buffer, const Moment& moment);

  std::vector<Trace> traces_;
};

}  // namespace mlog

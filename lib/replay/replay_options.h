// What a replay is asked to do. Each stage is given its own part.
#pragma once

#include <optional>
#include <vector>

#include "base/pattern.h"
#include "formats/read_log.h"
#include "model/buffer.h"

namespace mlog {

struct StepOptions {
  std::optional<Pattern> step_kernel{};  // The calls that run it are the steps.
  // Otherwise tf.data's calls, and all calls after a marker, get no span: they cannot be steps, and are many.
  bool keep_all_calls = false;
};

class ReplayWatcher;

// What one pass over a log is to find out.
struct BookOptions {
  TimeWindows peak_windows{TimeWindow{}};    // The allocators' peaks are sought only in these times.
  std::optional<Pattern> counted_kernels{};  // Only these count in a step's allocated bytes.
  std::vector<BufferObserver*> observers{};
  ReplayWatcher* watcher = nullptr;
};

class RunReplay;
struct PlacedFact;

// Follows a replay from inside, to fold its log. It knows each record and fact by its stamp: what that was given as its
// time on the job's clock.
class ReplayWatcher {
 public:
  virtual ~ReplayWatcher() = default;
  virtual void on_run_begin(RunReplay& run) = 0;
  // The books stand just before what bears this stamp. A failure has none, and so has 0.
  virtual void before(int64_t stamp, RunReplay& run) = 0;
  virtual void on_fact(const PlacedFact& placed) = 0;
  // The run is then the watcher's to finish.
  virtual void on_run_end(RunReplay& run) = 0;
};

struct ReplayOptions {
  ReadOptions read{};
  StepOptions steps{};
  BookOptions books{};
  std::optional<int64_t> run{};      // Which of several runs, from 1. Absent: the last.
  std::optional<int64_t> process{};  // Which of a recording's processes, from 1. Absent: the last.
};

}  // namespace mlog

// Who made each buffer. The executor's lines give the kernel where there are no memory records, and the agent's ops and
// graphs give the line and the layer. docs/agent.md has the rules in words.
#pragma once

#include <array>
#include <set>
#include <utility>
#include <vector>

#include "base/containers.h"
#include "replay/events/event.h"
#include "replay/job_code.h"
#include "tf/kernels.h"

namespace mlog {

struct Fold;

// Names traced allocations that no record has claimed. The executor logs each kernel as it starts it, on the thread
// that then allocates for it. KernelBuffers follows the same lines, but a queue earlier: it needs them to guess which
// buffer a free means, and this can work only once the guess is settled.
class RunningKernels {
 public:
  // Most logs have no such lines, and must not pay for them.
  bool is_concerned(const Event& event) const { return event.kind == RecordKind::kKernelBegin || has_seen_any_; }
  // Makes the event what a memory record would have made it.
  void apply(Event& event, const XlaJoin& programs);
  void end_all() { by_thread_.clear(); }

 private:
  struct Kernel {
    KernelId name{};
    int64_t step_id = 0;
    std::vector<std::pair<AllocatorId, int64_t>> made{};
  };

  IntegerMap<uint32_t, Kernel> by_thread_;
  bool has_seen_any_ = false;
};

// Gives each allocation its line and layer, from the op that its thread was running or from its kernel's node.
class PlaceFinder {
 public:
  explicit PlaceFinder(TraitsByKernel& traits) : traits_(traits) {}

  void begin_op(uint32_t thread, const JobCode::Site& site, Time now);
  void end_op(uint32_t thread);
  // Fills in the place and the phase, and names a buffer that only the trace shows.
  void apply(Event& event, JobCode& code);

  // Of the op or function that began last and has not ended.
  RunningCall latest_call() const;
  // Null if none is running.
  const JobCode::Site* latest_op() const { return running_.empty() ? nullptr : &running_.back().site; }
  const JobCode::Site* latest_function() const;

  const std::set<std::pair<KernelId, PlaceId>>& made_by_datasets() const { return made_by_datasets_; }

  void save(Fold& fold) const;
  void restore(const Fold& fold, const JobCode& code);

 private:
  struct RunningOp {
    uint32_t thread;
    JobCode::Site site;
    Time began;
  };
  // What a thread of TensorFlow's own has been seen to do.
  enum class ThreadWork : uint8_t { kUnknown, kInput, kKernels };

  const JobCode::Site* op_on(uint32_t thread) const;
  bool is_dataset_call(const Event& event);
  Maker maker_of_node(const Event& event, const JobCode::Site* own_op, JobCode& code);
  Maker for_dataset(const Event& event, PlaceId place);
  Maker maker_by_thread(const Event& event);

  TraitsByKernel& traits_;
  std::vector<RunningOp> running_;  // Oldest first.
  IntegerMap<uint32_t, ThreadWork> work_by_thread_;
  std::set<std::pair<KernelId, PlaceId>> made_by_datasets_;
  // By kernel: a place that the set is known to have for it. That saves 1.5% of the instructions.
  std::vector<PlaceId> last_dataset_place_;
  PlaceId input_place_;  // Where a dataset was last iterated.
  // The ids of tf.data's recent calls. A newer one takes an older one's slot.
  std::array<int64_t, 1024> dataset_calls_{};
};

}  // namespace mlog

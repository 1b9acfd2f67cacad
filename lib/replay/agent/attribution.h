#pragma once

#include <array>
#include <set>
#include <utility>
#include <vector>

#include "replay/agent/job_code.h"
#include "replay/event.h"
#include "tf/kernels.h"

namespace mlog {

// Gives each allocation its line and layer, from the op that its thread was running or from its kernel's node.
// docs/agent.md has the rules in words.
class Attribution {
 public:
  Attribution(JobCode& code, TraitsByKernel& traits) : code_(code), traits_(traits) {}

  void begin_op(uint32_t thread, const JobCode::Site& site);
  void end_op(uint32_t thread);
  // Fills in the place, and names a buffer that only the trace shows.
  void apply(Event& event);

  const std::set<std::pair<KernelId, PlaceId>>& made_by_datasets() const { return made_by_datasets_; }

 private:
  struct RunningOp {
    uint32_t thread;
    JobCode::Site site;
  };
  // What a thread of TensorFlow's own has been seen to do.
  enum class Role : uint8_t { kUnknown, kInput, kKernels };

  const JobCode::Site* op_on(uint32_t thread) const;
  const JobCode::Site* latest_function() const;
  bool is_dataset_call(const Event& event);
  PlaceId place_of_node(const Event& event, const JobCode::Site* own_op);
  PlaceId for_dataset(const Event& event, PlaceId place);
  PlaceId place_by_thread(const Event& event);

  JobCode& code_;
  TraitsByKernel& traits_;
  std::vector<RunningOp> running_;  // Oldest first.
  IntegerMap<uint32_t, Role> roles_;
  std::set<std::pair<KernelId, PlaceId>> made_by_datasets_;
  PlaceId input_place_;  // Where a dataset was last iterated.
  // The ids of tf.data's recent calls. A newer one takes an older one's slot.
  std::array<int64_t, 1024> dataset_calls_{};
};

}  // namespace mlog

// Names traced allocations where there are no memory records. The executor logs each kernel as it starts it, on the
// thread that then allocates for it.
#pragma once

#include <utility>
#include <vector>

#include "base/containers.h"
#include "replay/event.h"
#include "replay/xla_join.h"

namespace mlog {

class RunningKernels {
 public:
  // Most logs have no such lines, and must not pay for them.
  bool is_concerned(const Event& event) const { return event.kind == RecordKind::kKernelBegin || has_seen_any_; }
  // Makes the event what a memory record would have made it.
  void apply(Event& event, const XlaJoin& programs);

 private:
  struct Kernel {
    KernelId name{};
    int64_t step_id = 0;
    std::vector<std::pair<AllocatorId, int64_t>> made{};
  };

  IntegerMap<uint32_t, Kernel> by_thread_;
  bool has_seen_any_ = false;
};

}  // namespace mlog

#include "record/stragglers.h"

#include "base/variant.h"

namespace mlog {

// A worker that has just been started takes a while to reach each next stage. ssh's daemon, or TensorBoard, never will.
bool is_worth_waiting_for(Straggler straggler, TimeWaited waited) {
  constexpr std::chrono::seconds kTimeToStartPython{3};
  constexpr std::chrono::seconds kTimeToReachImport{10};
  constexpr std::chrono::seconds kTimeToRunAnOp{30};
  constexpr std::chrono::seconds kTimeToShutDown{3};
  // A daemon is meant to outlive the command, so it gets only the time to show whether it is a worker. A notebook's
  // kernel looks like a daemon too, while it shuts down.
  if (straggler.attachment == Attachment::kDaemon) {
    if (straggler.stage == ProcessStage::kImportsTensorFlow) return waited.in_all < kTimeToRunAnOp;
    return straggler.stage != ProcessStage::kUnknown && waited.in_all < kTimeToShutDown;
  }
  switch (straggler.stage) {
    case ProcessStage::kUnknown:
      return waited.since_recorded < kTimeToStartPython;
    case ProcessStage::kRunsPython:
      return waited.since_recorded < kTimeToReachImport;
    case ProcessStage::kImportsTensorFlow:
      return waited.since_recorded < kTimeToRunAnOp;
    case ProcessStage::kShowsMemory:
      // A server that the command has left in the background may idle for good.
      return straggler.attachment == Attachment::kSharesOutput || waited.since_recorded < kTimeToRunAnOp;
  }
  unreachable();
}

}  // namespace mlog

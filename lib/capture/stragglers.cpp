#include "capture/stragglers.h"

#include "base/unreachable.h"

namespace mlog {

// A worker that has just been started takes a while to reach each next stage. ssh's daemon, or TensorBoard, never will.
bool is_worth_waiting_for(ProcessStage straggler, std::chrono::steady_clock::duration quiet) {
  constexpr std::chrono::seconds kTimeToStartPython{3};
  constexpr std::chrono::seconds kTimeToReachImport{10};
  constexpr std::chrono::seconds kTimeToRunAnOp{30};
  switch (straggler) {
    case ProcessStage::kUnknown:
      return quiet < kTimeToStartPython;
    case ProcessStage::kRunsPython:
      return quiet < kTimeToReachImport;
    case ProcessStage::kImportsTensorFlow:
      return quiet < kTimeToRunAnOp;
    case ProcessStage::kShowsMemory:
      return true;
  }
  unreachable();
}

}  // namespace mlog

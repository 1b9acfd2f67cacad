#include "replay/trace/running_kernels.h"

#include <algorithm>

namespace mlog {

[[gnu::noinline]] void RunningKernels::apply(Event& event, const XlaJoin& programs) {
  // A kernel that works through a dataset may allocate without end. Its scratch memory is among its latest.
  constexpr size_t kMostRemembered = 64;
  if (event.kind == RecordKind::kKernelBegin) {
    has_seen_any_ = true;
    Kernel& kernel = by_thread_[event.thread];
    kernel.name = event.kernel;
    kernel.step_id = event.step_id;
    kernel.made.clear();
    // An output without a buffer shows that a kernel ran, and in which call.
    event.kind = RecordKind::kTensorOutput;
    event.first_output = true;
    event.id = 0;
    return;
  }
  const auto running = by_thread_.find(event.thread);
  if (running == by_thread_.end()) {
    event.by_executor = ByExecutor::kOutsideKernels;
    return;
  }
  Kernel& kernel = running.value();
  if (event.kind == RecordKind::kOpBegin || event.kind == RecordKind::kOpEnd) {
    by_thread_.erase(running);  // The thread is Python's, and is back from the function.
  } else if (event.kind == RecordKind::kTraceAllocation && !programs.has_size(event.requested)) {
    event.kind = RecordKind::kTensorAllocation;
    event.only_traced = false;
    event.by_executor = ByExecutor::kMadeByKernel;
    event.kernel = kernel.name;
    event.step_id = kernel.step_id;
    if (kernel.made.size() == kMostRemembered) kernel.made.erase(kernel.made.begin());
    kernel.made.emplace_back(event.allocator, event.id);
  } else if (event.kind == RecordKind::kTensorDeallocation && event.traced &&
             std::ranges::count(kernel.made, std::pair(event.allocator, event.id)) > 0) {
    event.by_executor = ByExecutor::kFreedByItsMaker;
  }
}

}  // namespace mlog

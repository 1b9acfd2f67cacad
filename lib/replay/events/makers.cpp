#include "replay/events/makers.h"

#include <algorithm>

#include "tf/kernels.h"

namespace mlog {
namespace {

// More than a server has threads. Beyond it, the oldest must have lost their ends.
constexpr size_t kMostRunningOps = 256;

void set_maker(Event& event, const Maker& maker) {
  event.place = maker.place;
  event.phase = maker.phase;
  event.callers = maker.callers;
}

}  // namespace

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

void PlaceFinder::begin_op(uint32_t thread, const JobCode::Site& site, Time now) {
  if (running_.size() == kMostRunningOps) running_.erase(running_.begin());
  running_.push_back({thread, site, now});
  if (site.traits.uses_iterator) input_place_ = site.maker.place;
}

void PlaceFinder::end_op(uint32_t thread) {
  const auto op = std::find_if(running_.rbegin(), running_.rend(),
                               [thread](const RunningOp& each) { return each.thread == thread; });
  if (op != running_.rend()) running_.erase(std::next(op).base());
}

void PlaceFinder::apply(Event& event, JobCode& code) {
  const bool is_output = event.kind == RecordKind::kTensorOutput;
  if (!is_output && !event.is_allocation_record() && event.kind != RecordKind::kTraceAllocation) return;
  const JobCode::Site* own_op = op_on(event.thread);
  if (own_op != nullptr && own_op->is_jaxs) {
    set_maker(event, own_op->maker);
    event.named_by_agent = true;
    if (event.kind == RecordKind::kTraceAllocation) event.kernel = own_op->kernel;
    return;
  }
  set_maker(event, maker_of_node(event, own_op, code));
  // oneDNN runs a kernel of its own in an eager op's place, and that is the name in the record.
  const bool is_eager_kernel = event.step_id == kEagerStepId && own_op != nullptr && own_op->graph.empty();
  if (is_eager_kernel && !own_op->kernel.empty()) event.kernel = own_op->kernel;
  // An output may be an argument, which was made anywhere.
  if (!event.place.empty() || is_output) return;
  if (own_op == nullptr) return set_maker(event, maker_by_thread(event));
  set_maker(event, own_op->maker);
  if (!event.only_traced || own_op->kernel.empty()) return;
  event.kind = RecordKind::kTraceAllocation;
  event.named_by_agent = true;
  event.kernel = own_op->kernel;
}

const JobCode::Site* PlaceFinder::op_on(uint32_t thread) const {
  for (size_t i = running_.size(); i-- > 0;) {
    if (running_[i].thread == thread) return &running_[i].site;
  }
  return nullptr;
}

RunningCall PlaceFinder::latest_call() const {
  if (running_.empty()) return {};
  return {running_.back().began, !running_.back().site.graph.empty()};
}

const JobCode::Site* PlaceFinder::latest_function() const {
  for (size_t i = running_.size(); i-- > 0;) {
    if (!running_[i].site.graph.empty()) return &running_[i].site;
  }
  return nullptr;
}

bool PlaceFinder::is_dataset_call(const Event& event) {
  if (!is_function_call_id(event.step_id)) return false;
  int64_t& slot = dataset_calls_.at(IntegerHash()(event.step_id) % dataset_calls_.size());
  if (traits_[event.kernel].dataset_argument) slot = event.step_id;
  return slot == event.step_id;
}

Maker PlaceFinder::maker_of_node(const Event& event, const JobCode::Site* own_op, JobCode& code) {
  const bool named_by_output = event.only_traced && event.kind == RecordKind::kTensorAllocation;
  if (!is_function_call_id(event.step_id) && !named_by_output) return {};
  // A tf.function that takes *args names them as tf.data does, so its graph gets a second look below.
  if (is_dataset_call(event)) {
    if (const PlaceId place = code.place_in_datasets(event.kernel); !place.empty()) return for_dataset(event, place);
  }
  if (own_op != nullptr) {
    if (own_op->graph.empty()) return {};
    return code.maker_in(own_op->graph, event.kernel);
  }
  for (size_t i = running_.size(); i-- > 0;) {
    if (running_[i].site.graph.empty()) continue;
    const Maker maker = code.maker_in(running_[i].site.graph, event.kernel);
    if (maker.place.empty()) continue;
    at_or_add(work_by_thread_, event.thread) = ThreadWork::kKernels;
    return maker;
  }
  // A dataset's function that ignores its argument does not log it.
  if (!is_function_call_id(event.step_id)) return {};
  return for_dataset(event, code.place_in_datasets(event.kernel));
}

Maker PlaceFinder::for_dataset(const Event& event, PlaceId place) {
  if (place.empty()) return {};
  PlaceId& last_noted = at_or_add(last_dataset_place_, event.kernel);
  if (last_noted != place) made_by_datasets_.emplace(event.kernel, place);
  last_noted = place;
  return {place, OpPhase::kInput};
}

// A thread of TensorFlow's works either for the call that Python is waiting on, or for the input pipeline.
Maker PlaceFinder::maker_by_thread(const Event& event) {
  if (is_dataset_call(event)) return for_dataset(event, input_place_);
  ThreadWork& work = at_or_add(work_by_thread_, event.thread);
  // tf.data makes its tensors outside any kernel. Their records say so, or else the executor's silence does.
  const bool is_plain_tensor =
      event.step_id == kUnknownStepId && (!event.only_traced || event.by_executor == ByExecutor::kOutsideKernels);
  if (work == ThreadWork::kUnknown && is_plain_tensor && !input_place_.empty()) work = ThreadWork::kInput;
  if (work == ThreadWork::kInput) return for_dataset(event, input_place_);
  if (const JobCode::Site* function = latest_function()) return function->maker;
  if (running_.empty()) return {};
  return running_.back().site.maker;
}

}  // namespace mlog

#include <algorithm>
#include <string>

#include "oom/advice.h"
#include "tf/allocators.h"
#include "tf/tracebacks.h"

namespace mlog {
namespace {

MemoryKind memory_of(const Diagnosis& failure) {
  const std::string& allocator = failure.failure().allocator;
  if (failure.is_of_host()) return MemoryKind::kHost;
  if (is_on_chip_memory(allocator)) return MemoryKind::kTpuCore;
  if (failure.error().is_on_tpu()) return MemoryKind::kTpu;
  return allocator_traits(allocator).on_cpu ? MemoryKind::kCpuPool : MemoryKind::kGpu;
}

void add_request(const Diagnosis& failure, JobFacts& job) {
  const RaisedError& error = failure.error();
  job.request = failure.request.value_or(Figure{}).bytes;
  job.has_shape = error.shape.has_value();
  job.is_in_16_bits = dtype_width(error.dtype) == 2;
  job.is_request_small = failure.is_request_small();
  job.exceeds_any_device = failure.exceeds_any_device();
  job.tensor = failure.tensor_guess();
  // It is chance which small tensor finds no room. But a weight shows when it was.
  if (job.is_request_small && job.tensor != TensorGuess::kWeight) job.tensor.reset();
  if (!job.batch_size && job.tensor == TensorGuess::kFeatureMaps && error.shape) job.batch_size = error.shape->front();
}

void add_program(const Diagnosis& failure, JobFacts& job) {
  const ProgramSizes& needs = failure.error().needs;
  job.program = failure.program.value_or(Figure{}).bytes;
  job.arguments = needs.arguments.value_or(Figure{}).bytes;
  job.results = needs.results.value_or(Figure{}).bytes;
  job.donatable = std::max<Bytes>(0, std::min(job.arguments, job.results) - failure.shared_results);
  job.is_program_small = failure.is_program_small();
  job.is_mostly_padding = failure.mostly_padding() != nullptr;
  const ListedBuffer* largest = failure.holders.empty() ? nullptr : failure.holders.front().listed;
  if (largest == nullptr) return;
  job.has_users_line_for_largest = largest != failure.mostly_padding() && is_users_file(largest->source);
  if (dtype_width(largest->dtype) == 2) job.is_in_16_bits = true;
}

void add_run(const RunAtFailure& run, JobFacts& job) {
  job.begins_phase = run.begins_phase;
  job.steps_done = run.steps_done;
  job.savings = run.savings.size();
  job.is_mostly_model =
      run.roles && (*run.roles)[Role::kWeights] + (*run.roles)[Role::kOptimizer] > run.roles->total() / 2;
  if (run.leaks == nullptr) return;
  job.leaks = run.leaked > 0 || (job.memory == MemoryKind::kHost && run.leaks->host_climbs());
  job.leaks_nothing = run.leaks->leaked_bytes == 0;
}

}  // namespace

JobFacts facts_of(const Diagnosis& failure, bool is_recorded) {
  JobFacts job{
      .grounds = failure.grounds,
      .framework = failure.framework(),
      .memory = memory_of(failure),
      .clues = failure.clues,
      .batch_size = failure.run.batch_size,
      .is_under_slurm = failure.logged->has_error(ErrorKind::kSlurmKill),
      .driver_refused = failure.logged->warned.contains(Shortage::kDriverRefused),
      .budget = failure.budget,
      .has_several_regions = failure.layout.complete && std::ranges::count(failure.layout.begins_region, true) > 1,
      .is_recorded = is_recorded,
      .knows_use = failure.in_use.has_value(),
      .is_bare_binary_dump = !failure.failure().from_text && failure.verdict == FailureVerdict::kUnknown};
  // Its allocator does not name the op.
  const Failure& dump = failure.failure();
  job.is_old_tensorflow = job.framework == Framework::kTensorFlow && dump.request && dump.op_name.empty();
  if (failure.limit) job.limit = failure.limit->bytes;
  if (dump.is_async) job.clues.settings.replaces_allocator = true;
  job.lacks_dump = failure.may_be_of_bfc() && !failure.in_use && !job.clues.settings.replaces_allocator;
  add_request(failure, job);
  add_program(failure, job);
  add_run(failure.run, job);
  return job;
}

}  // namespace mlog

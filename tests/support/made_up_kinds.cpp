#include "support/made_up_kinds.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <deque>
#include <functional>
#include <set>
#include <vector>

#include "support/agent_job.h"

namespace mlog {
namespace {

bool leak_is_found(const Leaks& leaks) { return leaks.leaked_bytes > 0; }
bool nothing_is_accused(const Leaks& leaks) { return !leak_is_found(leaks); }
bool all_is_level(const Leaks& leaks) { return leaks.leaked_bytes == 0; }
bool host_is_level(const Leaks& leaks) { return leaks.host && leaks.host->verdict == Verdict::kStable; }
bool host_leak_is_not_ruled_out(const Leaks& leaks) { return !host_is_level(leaks); }
bool host_leak_is_found(const Leaks& leaks) { return leaks.host_grows(); }

bool leak_is_not_ruled_out(const Leaks& leaks) {
  return std::ranges::any_of(leaks.sites, [](const LeakSite& site) { return site.verdict() != Verdict::kStable; });
}

bool host_leaks_a_mebibyte(const Leaks& leaks) {
  return leaks.host && leaks.host_grows() && std::abs(leaks.host->bytes_per_step().value_or(0) - kMiB) < kMiB / 20;
}

bool one_buffer_grows_each_step(const Leaks& leaks) {
  if (!leak_is_found(leaks)) return false;
  const LeakSite& site = leaks.sites.front();
  return site.buffers.size() == 1 && site.evidence.period.value_or(1) == 1;
}

// Jobs without the agent. Steps count from 1.

// Ids have no gaps, which would be taken for missing records.
struct PlainJob {
  LogBuilder log;
  int64_t last_id = 0;
  std::deque<int64_t> kept;

  void keep(std::string_view kernel, Bytes bytes) {
    log.allocate(kernel, ++last_id, bytes);
    kept.push_back(last_id);
  }
  void drop_oldest(size_t count) {
    for (; count > 0; --count, kept.pop_front()) log.free(kept.front());
  }
  void drop_all() { drop_oldest(kept.size()); }
  void use_briefly(std::string_view kernel, Bytes bytes) {
    log.allocate(kernel, ++last_id, bytes);
    log.free(last_id);
  }
};

LogBuilder plain_job(int64_t steps, const std::function<void(PlainJob&, int64_t)>& each_step) {
  PlainJob job;
  job.log.step(1).allocate("weights", ++job.last_id, 64 * kMiB);
  for (int64_t step = 1; step <= steps; ++step) {
    job.log.step(step);
    each_step(job, step);
  }
  return job.log;
}

LogBuilder cache_of_values(Dice& dice) {
  const int64_t steps = dice.between(100, 400);
  const int64_t values = steps / dice.between(3, 6);
  std::set<int64_t> seen;
  return plain_job(steps, [&](PlainJob& job, int64_t) {
    if (seen.insert(dice.between(1, values)).second) job.keep("cached", kKiB);
  });
}

LogBuilder keeping_in_last_steps(int64_t steps, int64_t last_steps) {
  return plain_job(steps, [&](PlainJob& job, int64_t step) {
    if (step > steps - last_steps) job.keep("kept", kMiB);
  });
}

LogBuilder results_of_last_steps(Dice& dice) {
  const int64_t steps = dice.between(100, 400);
  return keeping_in_last_steps(steps, dice.between(4, 7));
}

LogBuilder leak_that_ends_the_job(Dice& dice) {
  const int64_t steps = dice.between(300, 600);
  return keeping_in_last_steps(steps, dice.between(10, 30));
}

LogBuilder one_long_epoch(Dice& dice) {
  const int64_t epoch = dice.between(30, 100);
  return plain_job(epoch + dice.between(5, epoch / 2), [&](PlainJob& job, int64_t step) {
    job.keep("output", kMiB);
    if (step == epoch) job.drop_all();
  });
}

LogBuilder late_evaluation(Dice& dice) {
  const int64_t first = dice.between(60, 100);
  const int64_t last = first + dice.between(10, 20);
  return plain_job(last + dice.between(3, 10), [&](PlainJob& job, int64_t step) {
    if (step >= first && step <= last) job.keep("output", kMiB);
    if (step == last) job.drop_all();
  });
}

LogBuilder shards_being_joined(Dice& dice) {
  const int64_t steps = dice.between(12, 60);
  const int64_t parts = dice.between(2, 4);
  return plain_job(steps, [&](PlainJob& job, int64_t step) {
    while (step == 1 && std::ssize(job.kept) < steps * parts) job.keep("shard", kMiB);
    job.keep("joined", parts * kMiB);
    job.drop_oldest(static_cast<size_t>(parts));
  });
}

LogBuilder long_concatenation(Dice& dice) {
  return plain_job(dice.between(300, 600), [](PlainJob& job, int64_t step) {
    job.keep("history", step * kKiB);
    job.drop_oldest(job.kept.size() - 1);
  });
}

LogBuilder table_that_doubles_when_full(Dice& dice) {
  return plain_job(dice.between(100, 400), [](PlainJob& job, int64_t step) {
    if (std::has_single_bit(static_cast<uint64_t>(step))) job.keep("table", step * kKiB);
    job.drop_oldest(job.kept.size() - 1);
  });
}

LogBuilder results_of_xla(Dice& dice) {
  return plain_job(dice.between(12, 100), [](PlainJob& job, int64_t step) {
    job.log.output("xla", ++job.last_id, kMiB, static_cast<uint64_t>(step * kMiB));
  });
}

// Its steps are the calls of one function.
PlainJob after_training(Dice& dice, Bytes weights) {
  PlainJob job;
  job.log.in_step(-6).allocate("weights", ++job.last_id, weights);
  for (int64_t call = dice.between(100, 200); call > 0; --call) {
    job.log.step(-2000 - call);
    job.use_briefly("train", 16 * kMiB);
  }
  return job;
}

LogBuilder calls_after_training(Dice& dice) {
  PlainJob job = after_training(dice, 64 * kMiB);
  for (int64_t call = dice.between(10, 30); call > 0; --call) {
    job.log.step(-1000 - call);
    job.keep("predict", kMiB);
  }
  return job.log;
}

LogBuilder large_results_after_training(Dice& dice) {
  PlainJob job = after_training(dice, kMiB);
  job.log.in_step(0);
  for (int64_t op = dice.between(20, 40); op > 0; --op) job.keep("MatMul", kMiB);
  job.drop_all();
  return job.log;
}

LogBuilder unnamed_results_after_training(Dice& dice) {
  LogBuilder log;
  log.bfc("AllocateRaw gpu  9999999 0x10000000").line(after_training(dice, kMiB).log.text());
  for (int64_t op = dice.between(45, 80); op > 0; --op) log.bfc(fmt::format("AllocateRaw gpu  512 0x{}000", op));
  return log;
}

LogBuilder tracing_after_an_eager_loop(Dice& dice) {
  PlainJob job;
  job.log.in_step(0);
  const int64_t ops = dice.between(400, 800);
  for (int64_t op = 0; op < ops; ++op) job.use_briefly("scratch", kMiB);
  for (int64_t op = dice.between(ops / 5, ops / 2); op > 0; --op) job.keep("constant", kKiB);
  return job.log;
}

// Jobs with the agent. Iterations count from 0.

using EachIteration = std::function<void(AgentJob&, int)>;

constexpr Bytes kFirstRss = 200 * kMiB;

void run_loop(AgentJob& job, LoopId loop, int64_t iterations, const EachIteration& each_iteration) {
  for (int number = 0; number < iterations; ++number) each_iteration(job.iterate(loop), number);
}

LogBuilder agent_job(int64_t steps, const EachIteration& each_step, const std::string& allocator = "GPU_0_bfc") {
  AgentJob job(allocator);
  run_loop(job, job.loop(), steps, [&](AgentJob&, int step) {
    each_step(job, step);
    job.run("Step");
  });
  return job.log();
}

enum class Outputs : uint8_t { kReturned, kNeverReturned, kKeptByCallback, kKeptByOuterLoop };

template <Outputs kOutputs>
LogBuilder predicting(Dice& dice) {
  AgentJob job;
  const bool is_repeated = kOutputs == Outputs::kKeptByOuterLoop;
  const LoopId outer = is_repeated ? job.loop() : kNoLoop;
  const LoopId batches = job.loop(outer, "PREDICT");
  std::vector<AgentJob::Tensor> outputs;
  for (int calls = is_repeated ? 3 : 1; calls > 0; --calls) {
    if (is_repeated) job.iterate(outer);
    run_loop(job, batches, dice.between(12, 40),
             [&](AgentJob&, int) { outputs.push_back(job.keep("Relu", "job.py:3")); });
  }
  if (kOutputs == Outputs::kKeptByCallback) job.holder(1, "monitor.seen", outputs);
  if (kOutputs == Outputs::kNeverReturned) return job.log();
  for (const AgentJob::Tensor& output : outputs) job.release(output);
  return job.log();
}

AgentJob training_then_loop(Dice& dice, const EachIteration& each_iteration) {
  AgentJob job;
  run_loop(job, job.loop(kNoLoop, "TRAIN"), dice.between(600, 900),
           [&](AgentJob&, int) { job.rss(kFirstRss).run("Step", kMiB); });
  run_loop(job, job.loop(), dice.between(12, 20), each_iteration);
  return job;
}

LogBuilder later_loop_keeping_tensors(Dice& dice) {
  std::vector<AgentJob::Tensor> kept;
  AgentJob job =
      training_then_loop(dice, [&](AgentJob& later, int) { kept.push_back(later.keep("Relu", "job.py:9")); });
  for (const AgentJob::Tensor& tensor : kept) job.release(tensor);
  return job.log();
}

LogBuilder later_loop_keeping_host_memory(Dice& dice) {
  return training_then_loop(dice, [](AgentJob& job, int number) { job.rss(kFirstRss + kMiB * 2 * number).run("Relu"); })
      .log();
}

// `gain` is what the RSS gains in a step, on top of the creep of Python and malloc.
LogBuilder host_job(Dice& dice, int64_t steps, const std::function<Bytes(AgentJob&, int)>& gain) {
  Bytes rss = kFirstRss;
  return agent_job(steps, [&](AgentJob& job, int step) {
    job.rss(rss);
    rss += dice.between(0, 20 * kKiB) + gain(job, step);
  });
}

LogBuilder host_leak_each_epoch(Dice& dice) {
  const int64_t epoch = dice.between(4, 10);
  return host_job(dice, dice.between(8 * epoch, 12 * epoch),
                  [&](AgentJob&, int step) { return step % epoch == epoch - 1 ? epoch * kMiB : 0; });
}

LogBuilder saving_the_model_late(Dice& dice) {
  const int64_t saved = dice.between(25, 38);
  return host_job(dice, 40, [&](AgentJob&, int step) { return step == saved ? 300 * kMiB : 0; });
}

LogBuilder host_leak_in_a_few_jumps(Dice& dice) {
  const std::set jumps{dice.between(3, 18), dice.between(21, 29), dice.between(30, 38)};
  return host_job(dice, 40, [&](AgentJob&, int step) { return jumps.contains(step) ? 100 * kMiB : 0; });
}

LogBuilder host_samples_that_stop(Dice& dice) {
  const int64_t last_sampled = dice.between(21, 22);
  return agent_job(40, [&](AgentJob& job, int step) {
    if (step <= last_sampled) job.rss(kFirstRss + step * kMiB);
  });
}

// The estimate of the pool's resident pages falls a little short.
LogBuilder tensor_leak_on_the_cpu(Dice& dice) {
  const Bytes gain = 8 * kMiB + dice.between(512, 1536) * kKiB;
  const auto leak = [&](AgentJob& job, int step) {
    job.rss(kFirstRss + step * gain).keep("Mul", "job.py:4", 8 * kMiB);
  };
  return agent_job(dice.between(24, 60), leak, "bfc_cpu_allocator_for_gpu");
}

LogBuilder host_leak_beside_new_shapes(Dice& dice, int64_t period, Bytes gain, const EachIteration& more) {
  return host_job(dice, dice.between(32, 60), [&](AgentJob& job, int step) {
    more(job.run("Conv2D", (2 + step / period) * kKiB), step);
    return gain;
  });
}

LogBuilder host_leak_beside_rare_shapes(Dice& dice) {
  return host_leak_beside_new_shapes(dice, dice.between(8, 12), kMiB, [](AgentJob&, int) {});
}

LogBuilder large_host_leak_beside_shapes(Dice& dice) {
  return host_leak_beside_new_shapes(dice, 1, dice.between(20, 100) * kMiB, [](AgentJob&, int) {});
}

LogBuilder arrays_of_new_shapes(Dice& dice) {
  return host_leak_beside_new_shapes(dice, 1, kMiB,
                                     [](AgentJob& job, int step) { job.holder(step + 1, "frames", {}, step * kMiB); });
}

LogBuilder retracing_for_new_shapes(Dice& dice) {
  return host_leak_beside_new_shapes(dice, 1, kMiB,
                                     [](AgentJob& job, int step) { job.run(fmt::format("__inference_f_{}", step)); });
}

}  // namespace

std::span<const JobKind> rarer_kinds() {
  static constexpr auto kKinds = std::to_array<JobKind>({
      {"a cache of whatever values occur", cache_of_values, nothing_is_accused, 85},
      {"results are gathered in the last few steps", results_of_last_steps, nothing_is_accused},
      {"a leak begins late, and soon ends the job", leak_that_ends_the_job, leak_is_found},
      {"outputs are cleared after one long epoch", one_long_epoch, nothing_is_accused},
      {"a late evaluation gathers outputs, and drops them", late_evaluation, nothing_is_accused},
      {"shards are joined into larger buffers", shards_being_joined, all_is_level},
      {"one buffer is extended in each of many steps", long_concatenation, one_buffer_grows_each_step},
      {"a table doubles whenever it is full", table_that_doubles_when_full, leak_is_found},
      {"the frees of XLA's results are not logged", results_of_xla, nothing_is_accused},
      {"calls after training keep their results", calls_after_training, leak_is_not_ruled_out},
      {"eager ops after training keep large results", large_results_after_training, leak_is_not_ruled_out},
      {"eager ops after training keep many unnamed results", unnamed_results_after_training, leak_is_not_ruled_out},
      {"a function is traced after an eager loop", tracing_after_an_eager_loop, nothing_is_accused},
      {"predict gathers its output", predicting<Outputs::kReturned>, all_is_level},
      {"predict never returns", predicting<Outputs::kNeverReturned>, leak_is_found},
      {"a callback keeps what predict makes", predicting<Outputs::kKeptByCallback>, leak_is_found},
      {"a loop keeps what predict returns", predicting<Outputs::kKeptByOuterLoop>, leak_is_found},
      {"a loop after training keeps tensors", later_loop_keeping_tensors, leak_is_not_ruled_out},
      {"a loop after training keeps host memory", later_loop_keeping_host_memory, host_leak_is_not_ruled_out},
      {"host memory leaks each epoch", host_leak_each_epoch, host_leaks_a_mebibyte},
      {"host memory leaks in a few large jumps", host_leak_in_a_few_jumps, host_leak_is_not_ruled_out},
      {"host memory leaks, and its samples stop halfway", host_samples_that_stop, host_leak_is_not_ruled_out},
      {"the model is saved late", saving_the_model_late, host_is_level},
      {"tensors leak on the CPU", tensor_leak_on_the_cpu, host_is_level},
      {"host memory leaks beside a few new shapes", host_leak_beside_rare_shapes, host_leak_is_found},
      {"much host memory leaks beside ever new shapes", large_host_leak_beside_shapes, host_leak_is_found},
      {"arrays of ever new shapes are kept", arrays_of_new_shapes, host_leak_is_found},
      {"a function is retraced for ever new shapes", retracing_for_new_shapes, host_leak_is_found},
  });
  return kKinds;
}

}  // namespace mlog

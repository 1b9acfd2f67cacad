#include "oom/words.h"

#include <fmt/format.h>

#include <cmath>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/words.h"
#include "tf/allocators.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

std::string describe_missing_fact(MissingFact fact) {
  switch (fact) {
    case MissingFact::kRequest:
      return "the size of the request";
    case MissingFact::kLimit:
      return "the allocator's limit";
    case MissingFact::kInUse:
      return "the bytes in use";
    case MissingFact::kRequestThatFailed:
      return "the request that failed (one of this size would have fitted)";
    case MissingFact::kExactSizes:
      return "exact sizes (the rounded ones are too close to call)";
  }
  unreachable();
}

// A usage bar marks a cell of which any part is used.
std::string describe_use(const Diagnosis& failure) {
  if (failure.in_use && failure.limit) {
    return fmt::format("{} of {} was in use", format_figure(failure.in_use), format_figure(failure.limit));
  }
  const int64_t percent = std::lround(100 * failure.used_share.value_or(0));
  if (percent == 100) return "every part of it was in use";
  return fmt::format("about {}% of the pool was in use", percent);
}

std::string describe_kill_for_memory(const Diagnosis& failure) {
  const RaisedError& error = failure.error();
  std::string what = "the job was killed for lack of it";
  if (error.kind == ErrorKind::kSlurmKill) what = "Slurm killed the job for passing its memory limit";
  if (error.kind == ErrorKind::kKernelKill) what = "the kernel killed a process";
  if (error.in_use) what += fmt::format(" when it held {}", format_figure(error.in_use));
  return fmt::format("The host ran out of memory (RAM, not the GPU): {}.", what);
}

std::string describe_kill_while_growing(const Diagnosis& failure) {
  const RunAtFailure& run = failure.run;
  std::string what = "after TensorFlow had warned that it was taking much of what was free";
  if (failure.logged->warned.contains(Shortage::kUnifiedRefused)) what = "after it had been refused unified memory";
  if (failure.clues.shuffle_buffer > 0) what = "as tf.data filled a shuffle buffer";
  if (run.filled_machine()) what = "when it held much of the RAM";
  if (run.host_was_climbing) what = "while its memory was climbing";
  if (run.peak_rss > 0) what += fmt::format(", at an RSS of {}", format_size(run.peak_rss));
  return fmt::format("The host most likely ran out of memory (RAM, not the GPU): the job was killed {}.", what);
}

std::string describe_kill(const Diagnosis& failure) {
  const RunAtFailure& run = failure.run;
  if (run.peak_rss == 0)
    return "The job was killed, and the log does not say why. Most often it is because the host ran out of memory.";
  return fmt::format("The job was killed{}, at an RSS of {}. Nothing shows that memory was the reason.",
                     run.host_was_climbing ? " while its memory was climbing" : "", format_size(run.peak_rss));
}

std::string describe_beyond_any_device(const Diagnosis& failure) {
  if (failure.program && failure.request.value_or(Figure{}).bytes < kLargestDevice)
    return fmt::format("The program is too large: it needs {}, which is more than any device has.",
                       format_figure(failure.program));
  return fmt::format("One request is too large: it is for {}, which is more than any device has.",
                     format_figure(failure.request));
}

std::string describe_leak_as_cause(const Diagnosis& failure, const Names& names) {
  const bool is_fragmented = failure.verdict == FailureVerdict::kFragmented;
  return fmt::format("{}: {}.", is_fragmented ? "A leak has left no free piece large enough" : "The pool is full",
                     describe_leak_behind(failure, names, failure.limit ? format_figure(failure.limit) : ""));
}

std::string describe_taken_device(const Diagnosis& failure) {
  std::string text = "Something else holds the device: the driver refused the job more memory, although it ";
  if (!failure.pool || !failure.limit) return text + "was under its own limit.";
  return text + fmt::format("had only {} of its {}.", format_size(*failure.pool), format_figure(failure.limit));
}

std::string describe_program_over_limit(const Diagnosis& failure) {
  const std::string& space = failure.failure().allocator;
  std::string memory = "the device's memory";
  if (failure.error().is_on_tpu()) memory = "the TPU's memory";
  if (is_on_chip_memory(space)) memory = fmt::format("a TPU core's working memory ({})", space);
  const std::optional<Figure>& need = failure.program ? failure.program : failure.request;
  if (!need) return fmt::format("The program is too large for {}.", memory);
  if (failure.limit && format_figure(failure.limit) == format_figure(need)) {
    return fmt::format("The program is too large for {}: it needs just over the {} that there is.", memory,
                       format_figure(need));
  }
  std::string text = fmt::format("The program is too large for {}: it needs {}", memory, format_figure(need));
  if (failure.limit) text += fmt::format(", and there is {}", format_figure(failure.limit));
  return text + ".";
}

std::string describe_program_over_budget(const Diagnosis& failure) {
  const std::string text = fmt::format("The program is too large: it needs {}", format_figure(failure.program));
  if (failure.budget == 0) return text + ", and its arguments and results alone take all that there is.";
  return text + fmt::format(", against XLA's budget of {}.", format_size(failure.budget.value_or(0)));
}

std::string describe_mostly_free(const Diagnosis& failure) {
  std::string text = "One request is too large: it";
  if (failure.request) text = "One request is too large: " + format_figure(failure.request);
  if (failure.program) text = fmt::format("The program is too large: it needs {}, and", format_figure(failure.program));
  return fmt::format("{} did not fit although only {}.", text, describe_use(failure));
}

std::string describe_first_step(const Diagnosis& failure) {
  std::string text = "The job is too large";
  if (failure.limit) text += " for its " + format_figure(failure.limit);
  return text + ": it ran out before it had finished one step.";
}

std::string describe_fragmentation(const Diagnosis& failure) {
  if (const FreeChunks& free = failure.free_in_bins; free.count > 0) {
    return fmt::format("Memory is fragmented: the bins show {} free, but in {}.", format_size(free.bytes),
                       count_of(free.count, "piece"));
  }
  const std::string free = format_size(failure.free.value_or(failure.pool_free.value_or(0)));
  if (!failure.largest_free) {
    return fmt::format("Memory is fragmented: {} is free, but no chunk was large enough.", free);
  }
  return fmt::format("Memory is fragmented: {} is free, but the largest free chunk is {}.", free,
                     format_size(*failure.largest_free));
}

std::string describe_full_pool(const Diagnosis& failure) {
  const std::optional<Figure>& device_free = failure.failure().device_free;
  const bool is_fragmented = failure.verdict == FailureVerdict::kFragmented;
  const std::string_view full = is_fragmented ? "nearly full, and the rest is in small pieces" : "full";
  if (!failure.used_share) {
    return fmt::format("The device is {}: only {} was free.", full,
                       format_size(failure.free.value_or(device_free.value_or(Figure{}).bytes)));
  }
  std::string text = fmt::format("The pool is {}: {}", full, describe_use(failure));
  if (failure.free) text += ", which left " + format_size(*failure.free);
  if (is_fragmented && failure.largest_free) {
    text += " in pieces of at most " + format_size(*failure.largest_free);
  }
  return text + ".";
}

std::string describe_too_little_said(const Diagnosis& failure) {
  if (failure.has_dump()) {
    return fmt::format("The cause is unknown. Missing: {}.", joined(describe_missing_facts(failure), ", "));
  }
  if (failure.op() == "_EagerConst") {
    return "A whole array did not fit on the GPU, and the log does not show what else was there.";
  }
  if (failure.program) return "The cause is unknown: the log says what one program needs, but not what else was held.";
  if (!failure.holders.empty()) {
    return "The cause is unknown: the log lists what was held, but not how much room there was.";
  }
  return "The cause is unknown: the log says that memory ran out, but not what held it.";
}

std::string describe_asker(const Diagnosis& failure) {
  const RaisedError& error = failure.error();
  std::string asker = short_kernel_name(failure.op());
  if (guess_tensor(failure.op(), {}) == TensorGuess::kCompiledStep) asker.clear();
  if (asker.empty() && !error.program.empty()) asker = "the program " + error.program;
  if (asker.empty() && error.kind == ErrorKind::kTpuBuffer) asker = "the job";
  if (asker.empty() && (error.kind == ErrorKind::kXla || error.is_on_tpu())) asker = "a compiled program";
  if (asker.empty()) asker = error.kind == ErrorKind::kHostAllocation ? "the code" : "an op";
  if (error.kind == ErrorKind::kCopy) asker = "a copy for " + asker;
  if (!failure.source.empty()) asker += " at " + failure.source;
  return asker;
}

std::string describe_place_of_failure(const Diagnosis& failure) {
  const Failure& logged = failure.failure();
  std::string text;
  if (!logged.allocator.empty()) text += " on " + short_allocator_name(logged.allocator);
  if (!logged.process.empty()) text += fmt::format(" in process '{}'", logged.process);
  if (failure.run.steps != nullptr) text += describe_moment(*failure.run.steps, failure.run.step, failure.run.phase);
  return text;
}

}  // namespace

std::string failure_verdict_name(FailureVerdict verdict) {
  switch (verdict) {
    case FailureVerdict::kRequestExceedsLimit:
      return "request_exceeds_limit";
    case FailureVerdict::kExhausted:
      return "exhausted";
    case FailureVerdict::kFragmented:
      return "fragmented";
    case FailureVerdict::kUnknown:
      return "unknown";
  }
  unreachable();
}

std::string failure_cause_name(FailureCause cause) {
  switch (cause) {
    case FailureCause::kHostMemory:
      return "host_memory";
    case FailureCause::kDeviceTaken:
      return "device_taken";
    case FailureCause::kTooLarge:
      return "too_large";
    case FailureCause::kFragmentation:
      return "fragmentation";
    case FailureCause::kLeak:
      return "leak";
    case FailureCause::kFull:
      return "full";
    case FailureCause::kUnknown:
      return "unknown";
  }
  unreachable();
}

std::string describe_failure_cause(const Diagnosis& failure, const Names& names) {
  switch (failure.grounds) {
    case Grounds::kKilledForMemory:
      return describe_kill_for_memory(failure);
    case Grounds::kKilledWhileGrowing:
      return describe_kill_while_growing(failure);
    case Grounds::kHostRefused:
      return "The host ran out of memory (RAM, not the GPU).";
    case Grounds::kPinnedMemory:
      return "The host ran out of pinned host memory: the RAM, not the GPU's, through which copies to the GPU go.";
    case Grounds::kUnifiedMemory:
      return "The host ran out of memory: the job uses unified memory, which lets it spill from the GPU into RAM, and "
             "was refused more.";
    case Grounds::kCpuCompiler:
      return "The host ran out of memory for code: XLA's CPU compiler could not map any more. Each compiled program "
             "takes mappings, and Linux often allows a process only 65,530.";
    case Grounds::kGraphOutsidePool:
      return fmt::format(
          "The driver found no room for a {} graph: XLA's graphs lie outside the job's pool, and too little was left "
          "there.",
          failure.clues.on_rocm ? "HIP" : "CUDA");
    case Grounds::kPoolAborted:
      return "XLA's allocator aborted the job. It does so when its pool has to grow, because the GPU had too little "
             "free to give all of it at the start.";
    case Grounds::kBeyondAnyDevice:
      return describe_beyond_any_device(failure);
    case Grounds::kFirstEpoch:
      return "The job is too large: it ran out in its first epoch, and the log shows no finished step.";
    case Grounds::kDriverError:
      return "Something else holds the device: the driver had no memory left for its own needs.";
    case Grounds::kPoolCouldNotGrow:
      return describe_taken_device(failure);
    case Grounds::kRequestOverLimit:
      return fmt::format("One request is too large: it is for {}, and there is only {} in all.",
                         format_figure(failure.request),
                         format_figure(failure.limit ? failure.limit : failure.failure().device_total));
    case Grounds::kProgramOverLimit:
      return describe_program_over_limit(failure);
    case Grounds::kProgramOverBudget:
      return describe_program_over_budget(failure);
    case Grounds::kPoolMostlyFree:
      return describe_mostly_free(failure);
    case Grounds::kFirstStep:
      return describe_first_step(failure);
    case Grounds::kFragmented:
      return describe_fragmentation(failure);
    case Grounds::kLeak:
      return describe_leak_as_cause(failure, names);
    case Grounds::kFull:
      return describe_full_pool(failure);
    case Grounds::kTooLittleSaid:
      return describe_too_little_said(failure);
    case Grounds::kKilled:
      return describe_kill(failure);
    case Grounds::kUnknownWords:
      return "The cause is unknown: the log speaks of exhausted memory, in words that memlog does not know.";
  }
  unreachable();
}

std::string describe_request(const Diagnosis& failure) {
  const RaisedError& error = failure.error();
  const std::string place = describe_place_of_failure(failure);
  // Code that runs no op may be in the last step, or long after it.
  if (error.is_kill()) return place.empty() || failure.run.ends_in_no_op ? "" : fmt::format("It was killed{}.", place);
  if (failure.request || error.shape) {
    std::string amount = failure.request ? format_figure(failure.request) : "a tensor of shape ";
    if (failure.request && error.shape) amount += " to hold ";
    if (error.shape) amount += tensor_text(error.dtype, error.shape);
    return fmt::format("Out of memory{}: {} asked for {}.", place, describe_asker(failure), amount);
  }
  if (!failure.op().empty() || !error.program.empty()) {
    return fmt::format("Out of memory{}, in {}.", place, describe_asker(failure));
  }
  if (!failure.source.empty()) return fmt::format("Out of memory{}, at {}.", place, failure.source);
  // The cause has named a TPU's memory.
  if (place.empty() || (error.is_on_tpu() && failure.failure().process.empty())) return "";
  return fmt::format("Out of memory{}.", place);
}

std::string describe_failure(const Diagnosis& failure, const Names& names) {
  return std::string(trim(describe_failure_cause(failure, names) + " " + describe_request(failure)));
}

std::string failure_finding(std::span<const Diagnosis> failures, const Names& names) {
  const Diagnosis& first = failures.front();
  std::string text = describe_failure(first, names);
  if (!first.error().is_kill()) {
    text = fmt::format("Out of memory{}. {}", describe_place_of_failure(first), describe_failure_cause(first, names));
  }
  if (failures.size() > 1) text += fmt::format(" This is the first of {} failures.", failures.size());
  return text;
}

std::string describe_leak_behind(const Diagnosis& failure, const Names& names, const std::string& whole) {
  const LeakSite& site = *failure.run.leak_site;
  const Place place = site.place(names);
  std::string text = format_size(failure.run.leaked);
  if (!whole.empty()) text += " of " + whole;
  // One site may have only a part of it, but the user mends them in this order.
  text += site.bytes < failure.run.leaked ? " has leaked, the most from " : " has leaked from ";
  text += place.layer.empty() ? site_label(site, names) : place.layer;
  if (!place.source.empty()) text += " at " + place.source;
  if (site.held_by) text += fmt::format(", and is held by `{}`", *site.held_by);
  return text;
}

std::vector<std::string> describe_missing_facts(const Diagnosis& failure) {
  std::vector<std::string> facts;
  facts.reserve(failure.missing.size());
  for (const MissingFact fact : failure.missing) facts.push_back(describe_missing_fact(fact));
  return facts;
}

std::string draw_pool(const PoolLayout& layout) {
  constexpr size_t kWidth = 64;
  // A sliver of free space is of no use, while a sliver in use splits the space around it.
  constexpr double kAsGoodAsFull = 0.9;
  constexpr double kRoundingError = 1e-9;
  std::string picture;
  for (const double share : use_by_cell(layout, kWidth)) {
    if (share > kAsGoodAsFull) {
      picture += '#';
    } else if (share < kRoundingError) {
      picture += '.';
    } else {
      picture += '+';
    }
  }
  return picture;
}

std::string format_figure(const std::optional<Figure>& figure) { return format_size(figure.value_or(Figure{}).bytes); }

Value figure_value(const std::optional<Figure>& figure) {
  if (!figure) return {};
  return Size{figure->bytes};
}

std::string format_address(uint64_t address) { return fmt::format("{:#x}", address); }

}  // namespace mlog

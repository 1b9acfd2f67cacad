#include "view/failure_words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/unreachable.h"
#include "tf/allocators.h"
#include "view/buffer_columns.h"
#include "view/name_words.h"

namespace mlog {
namespace {

std::string format_figure(const std::optional<Figure>& figure) { return format_size(figure.value_or(Figure{}).bytes); }

std::string op_name_or(const Failure& failure, std::string_view otherwise) {
  if (failure.op_name.empty()) return std::string(otherwise);
  return short_kernel_name(failure.op_name);
}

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

std::string describe_fragmentation(const Diagnosis& failure) {
  std::string text = "Memory is fragmented: " + format_size(failure.free.value_or(failure.pool_free.value_or(0)));
  if (failure.largest_free) {
    text += fmt::format(" is free, but the largest free chunk is {}.", format_size(*failure.largest_free));
  } else {
    text += " is free, but no chunk was large enough.";
  }
  if (failure.could_not_grow) text += " The pool could not grow, although it was below its limit.";
  return text;
}

std::vector<std::string> advice_on_fragmentation(const Diagnosis& failure) {
  std::string_view where_to_look = "nvidia-smi";
  std::string setting =
      "Try TF_GPU_ALLOCATOR=cuda_malloc_async, and turn memory growth off so that the pool is one region.";
  if (allocator_traits(failure.failure().allocator).on_cpu) {
    where_to_look = "free, or the container's limit";
    setting = "Lower the batch size, or raise TF_CPU_BFC_MEM_LIMIT_IN_MB.";
  }
  if (failure.could_not_grow) {
    return {fmt::format(
        "The system refused more memory. See what else is using it ({}), and give the job a device of its own.",
        where_to_look)};
  }
  return {"Keep tensor sizes the same from step to step (pad or bucket the inputs), and make long-lived tensors first.",
          setting};
}

std::vector<std::string> advice_on_finding_out(const Failure& failure) {
  if (!failure.from_text) {
    return {
        "A binary dump has no request or limit. Give them with --request SIZE --limit SIZE; the job's error message "
        "has both."};
  }
  return {
      "Run the job again with TF_CPP_MIN_LOG_LEVEL=0, which lets the allocator's dump through, and keep all of stderr.",
      "Or give what you know with --request SIZE and --limit SIZE."};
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

std::string describe_request(const Diagnosis& failure) {
  const Failure& logged = failure.failure();
  const std::optional<FailedTensor>& tensor = failure.logged->tensor;
  std::string text = "Out of memory";
  if (!logged.allocator.empty()) text += " on " + short_allocator_name(logged.allocator);
  if (allocator_traits(logged.allocator).pinned_host_memory) text += " (pinned host memory, not the GPU)";
  if (!logged.process.empty()) text += fmt::format(" in process '{}'", logged.process);
  if (failure.step) text += fmt::format(" in step {}", *failure.step);
  if (!failure.request && logged.op_name.empty() && !tensor) return text + ".";
  std::string amount = "memory";
  if (failure.request) amount = format_figure(failure.request);
  text += fmt::format(": {} asked for {}", op_name_or(logged, "an op"), amount);
  if (tensor && tensor->shape) text += " to hold " + tensor_text(tensor->dtype, tensor->shape);
  return text + ".";
}

std::string describe_verdict(const Diagnosis& failure) {
  switch (failure.verdict) {
    case FailureVerdict::kRequestExceedsLimit:
      return fmt::format("The request exceeds the limit: the allocator has only {} in all.",
                         format_figure(failure.limit));
    case FailureVerdict::kExhausted:
      return fmt::format("Memory is exhausted: {} of {} is in use, which leaves {}.", format_figure(failure.in_use),
                         format_figure(failure.limit), format_size(failure.free.value_or(0)));
    case FailureVerdict::kFragmented:
      return describe_fragmentation(failure);
    case FailureVerdict::kUnknown:
      return fmt::format("The cause is unknown. Missing: {}.", fmt::join(describe_missing_facts(failure), ", "));
  }
  unreachable();
}

std::string describe_failure(const Diagnosis& failure) {
  return describe_request(failure) + " " + describe_verdict(failure);
}

std::string failure_finding(std::span<const Diagnosis> failures) {
  std::string text = describe_failure(failures.front());
  if (failures.size() > 1) text += fmt::format(" This is the first of {} failures.", failures.size());
  return text;
}

std::vector<std::string> describe_missing_facts(const Diagnosis& failure) {
  std::vector<std::string> facts;
  facts.reserve(failure.missing.size());
  for (const MissingFact fact : failure.missing) facts.push_back(describe_missing_fact(fact));
  return facts;
}

std::vector<std::string> advice_for(const Diagnosis& failure) {
  if (allocator_traits(failure.failure().allocator).pinned_host_memory && failure.verdict != FailureVerdict::kUnknown) {
    return {
        "A larger GPU will not help. Shrink tf.data's prefetch, shuffle and cache buffers, or the batches copied to "
        "the GPU.",
        "If the machine has memory to spare, raise TF_GPU_HOST_MEM_LIMIT_IN_MB."};
  }
  switch (failure.verdict) {
    case FailureVerdict::kRequestExceedsLimit:
      return {fmt::format(
                  "Freeing memory cannot help. Shrink the output of {}: a smaller batch or input, or do it in pieces.",
                  op_name_or(failure.failure(), "the op that failed")),
              "If the shape is a surprise, look for an unintended broadcast. If the limit is, another process held the "
              "memory when this one started, or a limit is configured."};
    case FailureVerdict::kExhausted:
      return {
          "If it fails in the first steps, the model does not fit: lower the batch size, use mixed precision, or "
          "recompute activations (tf.recompute_grad).",
          "If it ran for a while first, memory is probably piling up: `memlog leaks` on a recorded run names the "
          "kernel."};
    case FailureVerdict::kFragmented:
      return advice_on_fragmentation(failure);
    case FailureVerdict::kUnknown:
      return advice_on_finding_out(failure.failure());
  }
  unreachable();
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

Value figure_value(const std::optional<Figure>& figure) {
  if (!figure) return {};
  return Size{figure->bytes};
}

std::string format_address(uint64_t address) { return fmt::format("{:#x}", address); }

}  // namespace mlog

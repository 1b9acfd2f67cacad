#include "view/failure_words.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"
#include "view/subject.h"

namespace mlog {
namespace {

std::string size_of(const std::optional<Figure>& figure) { return format_size(figure.value_or(Figure{}).bytes); }

std::string describe_fragmentation(const Diagnosis& failure) {
  const std::string free = format_size(failure.free.value_or(failure.pool_free.value_or(0)));
  std::string text = failure.largest_free ? fmt::format("{} is free, but the largest free chunk is {}.", free,
                                                        format_size(*failure.largest_free))
                                          : fmt::format("{} is free, but no chunk was large enough.", free);
  if (failure.could_not_grow) text += " The pool could not grow, although it was below its limit.";
  return text;
}

std::vector<std::string> advice_on_device(const Diagnosis& failure) {
  const std::string op = failure.failure().op_name.empty() ? "the op that failed" : failure.failure().op_name;
  const bool gpu = !contains(failure.failure().allocator, "cpu");
  switch (failure.verdict) {
    case FailureVerdict::kRequestExceedsLimit:
      return {
          fmt::format(
              "Freeing memory cannot help. Shrink the output of {}: a smaller batch or input, or do it in pieces.", op),
          "If the shape is a surprise, look for an unintended broadcast. If the limit is, another process held the "
          "memory when this one started, or a limit is configured."};
    case FailureVerdict::kExhausted:
      return {
          "If it fails in the first steps, the model does not fit: lower the batch size, use mixed precision, or "
          "recompute activations (tf.recompute_grad).",
          "If it ran for a while first, memory is probably piling up: `memlog leaks` on a recorded run names the "
          "kernel."};
    case FailureVerdict::kFragmented:
      if (failure.could_not_grow) {
        return {fmt::format(
            "The system refused more memory. See what else is using it ({}), and give the job a device of its own.",
            gpu ? "nvidia-smi" : "free, or the container's limit")};
      }
      return {
          "Keep tensor sizes the same from step to step (pad or bucket the inputs), and make long-lived tensors first.",
          gpu ? "Try TF_GPU_ALLOCATOR=cuda_malloc_async, and turn memory growth off so that the pool is one region."
              : "Lower the batch size, or raise TF_CPU_BFC_MEM_LIMIT_IN_MB."};
    case FailureVerdict::kUnknown:
      break;
  }
  if (!failure.failure().from_text)
    return {
        "A binary dump has no request or limit. Give them with --request SIZE --limit SIZE; the job's error message "
        "has both."};
  return {
      "Run the job again with TF_CPP_MIN_LOG_LEVEL=0, which lets the allocator's dump through, and keep all of stderr.",
      "Or give what you know with --request SIZE and --limit SIZE."};
}

}  // namespace

std::string verdict_name(FailureVerdict verdict) {
  constexpr std::array kNames{"request_exceeds_limit", "exhausted", "fragmented", "unknown"};
  return kNames.at(static_cast<size_t>(verdict));
}

std::string describe_request(const Diagnosis& failure) {
  const Failure& logged = failure.failure();
  std::string text = "Out of memory";
  if (!logged.allocator.empty()) text += " on " + logged.allocator;
  if (failure.pinned_host_memory) text += " (pinned host memory, not the GPU)";
  if (!logged.process.empty()) text += fmt::format(" in process '{}'", logged.process);
  if (failure.step) text += fmt::format(" in step {}", *failure.step);
  if (!failure.request && logged.op_name.empty() && !failure.logged->tensor) return text + ".";
  text += fmt::format(": {} asked for {}", logged.op_name.empty() ? "an op" : logged.op_name,
                      failure.request ? size_of(failure.request) : "memory");
  if (const std::optional<FailedTensor>& tensor = failure.logged->tensor; tensor && tensor->shape) {
    text += " to hold " + tensor_text(tensor->dtype, tensor->shape);
  }
  return text + ".";
}

std::string describe_verdict(const Diagnosis& failure) {
  switch (failure.verdict) {
    case FailureVerdict::kRequestExceedsLimit:
      return fmt::format("The request exceeds the limit: the allocator has only {} in all.", size_of(failure.limit));
    case FailureVerdict::kExhausted:
      return fmt::format("Memory is exhausted: {} of {} is in use, which leaves {}.", size_of(failure.in_use),
                         size_of(failure.limit), format_size(failure.free.value_or(0)));
    case FailureVerdict::kFragmented:
      return "Memory is fragmented: " + describe_fragmentation(failure);
    case FailureVerdict::kUnknown:
      break;
  }
  return fmt::format("The cause is unknown. Missing: {}.", join(failure.missing, ", "));
}

std::string failure_finding(std::span<const Diagnosis> failures) {
  std::string text = describe_request(failures.front()) + " " + describe_verdict(failures.front());
  if (failures.size() > 1) text += fmt::format(" This is the first of {} failures.", failures.size());
  return text;
}

std::vector<std::string> advice_for(const Diagnosis& failure) {
  if (!failure.pinned_host_memory || failure.verdict == FailureVerdict::kUnknown) return advice_on_device(failure);
  return {
      "A larger GPU will not help. Shrink tf.data's prefetch, shuffle and cache buffers, or the batches copied to the "
      "GPU.",
      "If the machine has memory to spare, raise TF_GPU_HOST_MEM_LIMIT_IN_MB."};
}

}  // namespace mlog

#include <fmt/format.h>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/words.h"
#include "oom/words.h"
#include "peak/words.h"
#include "steps/steps.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

constexpr size_t kMostAdvice = 3;

// An empty piece is left out.
using Advice = std::vector<std::string>;

constexpr std::string_view kRecordCommand = "`memlog record -- python train.py`";

class Adviser {
 public:
  Adviser(const Diagnosis& failure, const Session& session)
      : failure_(failure), error_(failure.error()), session_(session) {}

  Advice on_cause() const {
    switch (failure_.grounds) {
      case Grounds::kKilledForMemory:
      case Grounds::kKilledWhileGrowing:
        return {mend_leak(), raise_host_limit(), hold_less_on_host(), look_for_host_leak()};
      case Grounds::kHostRefused:
        if (failure_.exceeds_any_device()) return {shrink_host_request()};
        return {mend_leak(), shrink_host_request(), hold_less_on_host(), look_for_host_leak()};
      case Grounds::kPinnedMemory:
        return on_pinned_memory();
      case Grounds::kDriverError:
        return {find_other_holder(), take_less_up_front()};
      case Grounds::kPoolCouldNotGrow:
        return {find_other_holder(), share_device()};
      case Grounds::kRequestOverLimit:
        if (failure_.tensor_guess() == TensorGuess::kCompiledStep) return {shrink_step(), question_limit()};
        return {shrink_request(), question_shape(), question_limit()};
      case Grounds::kProgramOverLimit:
      case Grounds::kProgramOverBudget:
      case Grounds::kPoolMostlyFree:
        return {unpad(), shrink_request(), shrink_step(), donate_arguments(), raise_limit()};
      case Grounds::kFirstStep:
        return {shrink_by_guess(), find_largest_batch(), save_by_role(0), save_by_role(1), raise_limit()};
      case Grounds::kFragmented:
        return {feed_in_batches(), steady_sizes(), change_allocator(), mend_leak()};
      case Grounds::kLeak:
        return {mend_leak()};
      case Grounds::kFull:
      case Grounds::kTooLittleSaid:
        return on_full_pool();
      case Grounds::kKilled:
        return {
            "See whether it was memory: `dmesg -T | grep -i kill` on that machine, `sacct -j JOB` under Slurm, or "
            "`kubectl describe pod`. memlog reads what they print.",
            hold_less_on_host(), look_for_host_leak()};
      case Grounds::kUnknownWords:
        return {
            "Give memlog all of the job's stderr, with TF_CPP_MIN_LOG_LEVEL=0 set: the lines before this one may "
            "say which memory ran out."};
    }
    unreachable();
  }

  // What would let memlog say more. It always has a place among the three.
  std::string on_finding_out() const {
    if (!failure_.failure().from_text && failure_.verdict == FailureVerdict::kUnknown) {
      return fmt::format("A binary dump has no request or limit. The job's error message has both: `{}`.",
                         session_.command("oom", "--request SIZE --limit SIZE"));
    }
    // What else was there is then of no interest.
    if (failure_.exceeds_any_device()) return "";
    const bool could_have_dump = failure_.may_be_of_bfc() && failure_.cause() != FailureCause::kHostMemory;
    const bool lacks_dump = could_have_dump && !failure_.has_dump();
    if (lacks_dump && is_jax()) {
      return "JAX hides the allocator's dump unless TF_CPP_MIN_LOG_LEVEL=0. Set that, and give memlog all of stderr to "
             "see what held the memory.";
    }
    if (!failure_.is_cause_open() || session_.run().input.shows_memory()) return "";
    if (could_have_dump && !failure_.in_use) {
      return "Give memlog all of stderr, with TF_CPP_MIN_LOG_LEVEL=0 set: from the line \"ran out of memory\" on, the "
             "allocator lists what it held.";
    }
    if (is_jax())
      return "`jax.live_arrays()` lists what the job holds. Call it in two different steps to see if that grows.";
    if (!could_have_dump && !failure_.failure().is_async) return "";
    return fmt::format("To see which layers hold the memory, and whether it grows, run {}.", kRecordCommand);
  }

 private:
  bool is_jax() const { return failure_.framework() == Framework::kJax; }
  bool is_tensorflow() const { return failure_.framework() == Framework::kTensorFlow; }
  bool is_cpu_pool() const { return allocator_traits(failure_.failure().allocator).on_cpu; }

  std::string by_framework(std::string_view tensorflow, std::string_view jax, std::string_view either) const {
    if (is_tensorflow()) return std::string(tensorflow);
    if (is_jax()) return std::string(jax);
    return std::string(either);
  }

  std::string mend_leak() const {
    const Leaks* leaks = failure_.run.leaks;
    if (leaks == nullptr) return "";
    const bool host_grows = failure_.cause() == FailureCause::kHostMemory && leaks->host_climbs();
    if (failure_.run.leaked == 0 && !host_grows) return "";
    // Of two leaks, where_to_look knows which says more.
    const bool are_two_leaks = leaks->host_grows() && failure_.run.leaked > 0;
    if (host_grows && !are_two_leaks && failure_.run.leaked <= leaks->climb_on_host())
      return advice_on_host(leaks->host.value());
    return where_to_look(*leaks, session_.run());
  }

  std::string raise_host_limit() const {
    if (error_.kind == ErrorKind::kSlurmKill)
      return "Ask Slurm for more RAM with --mem (or --mem-per-cpu). A larger GPU will not help.";
    return "Give the job more RAM, or raise its container's or scheduler's limit. A larger GPU will not help.";
  }

  std::string hold_less_on_host() const {
    if (!mend_leak().empty()) return "";
    return by_framework(
        "Hold less data at once: read it from files batch by batch, and shrink tf.data's shuffle and cache buffers.",
        "Hold less data at once: read it from files batch by batch, with fewer workers and less prefetching.",
        "Hold less data at once: read it from files batch by batch, with smaller shuffle buffers and fewer workers.");
  }

  std::string look_for_host_leak() const {
    if (session_.run().input.shows_memory() || is_jax()) return "";
    return fmt::format("To look for a leak on the host, run {}. It follows the process's RSS from step to step.",
                       kRecordCommand);
  }

  std::string shrink_host_request() const {
    // Below this, a request is not what is wrong.
    constexpr Bytes kLargeOnAnyHost = 1024 * kMiB;
    if (!failure_.request || failure_.request->bytes < kLargeOnAnyHost) return raise_host_limit();
    return "Make that array smaller, or work on it in pieces. If its size is a surprise, look for an unintended "
           "broadcast.";
  }

  Advice on_pinned_memory() const {
    if (is_jax()) {
      return {"A larger GPU will not help. Copy or offload less at once, and prefetch fewer batches.",
              "If the machine has memory to spare, raise XLA_PJRT_GPU_HOST_MEMORY_LIMIT_GB."};
    }
    return {
        "A larger GPU will not help. Shrink tf.data's prefetch, shuffle and cache buffers, or the batches copied to "
        "the GPU.",
        "If the machine has memory to spare, raise TF_GPU_HOST_MEM_LIMIT_IN_MB."};
  }

  static std::string find_other_holder() {
    return "See in nvidia-smi what else is on the GPU (another job, or an old notebook's kernel), and end it or pick "
           "a free GPU with CUDA_VISIBLE_DEVICES.";
  }

  std::string take_less_up_front() const {
    return "If the job is alone there, its own pool has left too little for the driver: " +
           by_framework(
               "set TF_FORCE_GPU_ALLOW_GROWTH=true.",
               "lower XLA_PYTHON_CLIENT_MEM_FRACTION, and keep any TensorFlow in the process off the GPU.",
               "set TF_FORCE_GPU_ALLOW_GROWTH=true for TensorFlow, or XLA_PYTHON_CLIENT_PREALLOCATE=false for JAX.");
  }

  std::string share_device() const {
    return "Jobs that are to share a GPU must each take only what they need: " +
           by_framework(
               "set TF_FORCE_GPU_ALLOW_GROWTH=true.", "set XLA_PYTHON_CLIENT_PREALLOCATE=false.",
               "set TF_FORCE_GPU_ALLOW_GROWTH=true for TensorFlow, or XLA_PYTHON_CLIENT_PREALLOCATE=false for JAX.");
  }

  std::string feed_in_batches() const {
    if (failure_.tensor_guess() != TensorGuess::kWholeArray) return "";
    return "A smaller batch_size does not help. Feed the data in batches: from a generator, a keras.utils.Sequence, or "
           "a tf.data.Dataset made under `with tf.device(\"CPU\")`.";
  }

  std::string shrink_by_guess() const {
    const std::optional<TensorGuess> guess = failure_.tensor_guess();
    if (guess == TensorGuess::kWeight && failure_.is_request_small()) {
      return "The model was still being built, so a smaller batch does not help. See in nvidia-smi whether another "
             "process holds the GPU, and free any earlier model (`keras.backend.clear_session()`).";
    }
    if (failure_.is_request_small()) return "";
    if (guess == TensorGuess::kWeight) {
      return "A smaller batch does not help here. Make that layer smaller: pool before a Flatten, or cut an "
             "embedding's vocabulary.";
    }
    if (guess == TensorGuess::kOptimizerState) {
      return "This does not shrink with the batch. Make that layer smaller, or use an optimizer that keeps less, "
             "such as SGD or Adafactor.";
    }
    if (guess == TensorGuess::kAttentionScores) {
      return "Shorten the sequences: half the length takes a quarter of this memory.";
    }
    return feed_in_batches();
  }

  bool batch_size_matters() const {
    return failure_.tensor_guess() != TensorGuess::kWholeArray && failure_.tensor_guess() != TensorGuess::kWeight;
  }

  bool is_batch_of_one() const {
    if (const auto batch = batch_size_of(session_.run())) return *batch <= 1;
    return failure_.tensor_guess() == TensorGuess::kFeatureMaps && error_.shape && error_.shape->front() == 1;
  }

  bool is_mostly_model() const {
    const std::optional<BytesByRole>& roles = failure_.run.roles;
    return roles && (*roles)[Role::kWeights] + (*roles)[Role::kOptimizer] > roles->total() / 2;
  }

  std::string shrink_input() const {
    return is_batch_of_one() ? "The batch size is already 1. Make the input smaller" : "Lower the batch size";
  }

  std::string shrink_request() const {
    if (std::string advice = shrink_by_guess(); !advice.empty()) return advice;
    if (is_on_chip_memory(failure_.failure().allocator)) {
      return "This is a core's small working memory, which no batch size frees. Use smaller blocks in the kernel, or "
             "raise its limit (vmem_limit_bytes in Pallas).";
    }
    const bool has_list = !failure_.holders.empty() && failure_.holders.front().listed != nullptr;
    if (has_list && !failure_.holders.front().listed->source.empty()) {
      const ListedBuffer& largest = *failure_.holders.front().listed;
      if (&largest == failure_.mostly_padding()) return "";
      return fmt::format("Begin with the {} made at {}: compute it in pieces, or make its inputs smaller.",
                         format_size(largest.bytes), largest.source);
    }
    if (failure_.grounds != Grounds::kRequestOverLimit && !failure_.exceeds_any_device()) return "";
    return "Freeing memory cannot help. Ask for less at once: a smaller batch or input, or do the work in pieces.";
  }

  std::string unpad() const {
    const ListedBuffer* padded = failure_.mostly_padding();
    if (padded == nullptr) return "";
    return fmt::format(
        "A TPU pads the last dimension to a multiple of 128, and the one before to 8. Reshape or transpose {} so that "
        "its last is long.",
        padded->source.empty() ? "that buffer" : "the buffer at " + padded->source);
  }

  std::string question_shape() const {
    if (failure_.tensor_guess() || (!error_.shape && !failure_.exceeds_any_device())) return "";
    return fmt::format("If the {} is a surprise, look for an unintended broadcast.", error_.shape ? "shape" : "size");
  }

  std::string question_limit() const {
    // No GPU that TensorFlow supports has less.
    constexpr Bytes kSmallestGpu = 1024 * kMiB;
    if (is_cpu_pool() || !failure_.limit || failure_.limit->bytes >= kSmallestGpu) return raise_limit();
    return fmt::format(
        "A limit of {} is less than any GPU has. Either one is configured, or another process held the "
        "GPU when this one started: see nvidia-smi.",
        format_figure(failure_.limit));
  }

  std::string shrink_step() const {
    if (!batch_size_matters() || is_on_chip_memory(failure_.failure().allocator)) return "";
    return shrink_input() + by_framework(", use mixed precision, or recompute activations (`tf.recompute_grad`).",
                                         ", compute in bfloat16, or recompute activations (`jax.checkpoint`).",
                                         ", compute in 16 bits, or recompute activations in the backward pass.");
  }

  std::string donate_arguments() const {
    const std::optional<Figure>& arguments = error_.needs.arguments;
    // A program has arguments, results and temporaries, so this is their even share.
    constexpr Bytes kPartsOfProgram = 3;
    const bool are_large = failure_.budget == 0 || (arguments && failure_.program &&
                                                    arguments->bytes >= failure_.program->bytes / kPartsOfProgram);
    if (!is_jax() || !are_large) return "";
    return "Much of it is the program's arguments. Donate those that it replaces (`donate_argnums`), or shard them "
           "over more devices.";
  }

  std::string raise_limit() const {
    if (is_cpu_pool()) return "If the machine has memory to spare, raise TF_CPU_BFC_MEM_LIMIT_IN_MB.";
    if (!is_jax() || error_.is_on_tpu() || failure_.exceeds_any_device()) return "";
    if (failure_.logged->warned.contains(Shortage::kDriverRefused)) return "";
    // The last quarter of the GPU is a third more.
    const Bytes has = failure_.budget.value_or(failure_.limit.value_or(Figure{}).bytes);
    const Bytes needs = failure_.program.value_or(failure_.request.value_or(Figure{})).bytes;
    if (has > 0 && needs > has + has / 3) return "";
    return "JAX takes 75% of the GPU unless told otherwise. XLA_PYTHON_CLIENT_MEM_FRACTION=0.95 gives it more.";
  }

  std::string find_largest_batch() const {
    if (!batch_size_matters()) return "";
    if (is_mostly_model())
      return "Most of the memory is the model's own, which no batch size changes. Make it smaller.";
    if (is_batch_of_one()) return shrink_input() + ", or the model.";
    std::string text = "Lower the batch size";
    if (const auto batch = batch_size_of(session_.run())) text += " from " + with_commas(*batch);
    return text + ". Record two sizes that run, and `memlog forecast small.pb larger.pb` gives the largest that fits.";
  }

  std::string save_by_role(size_t rank) const {
    if (rank >= failure_.run.savings.size()) return "";
    return describe_saving(failure_.run.savings[rank], failure_.framework());
  }

  static std::string steady_sizes() {
    return "Keep tensor sizes the same from step to step (pad or bucket the inputs), and make long-lived tensors "
           "first.";
  }

  std::string change_allocator() const {
    if (is_cpu_pool()) return "Lower the batch size, or raise TF_CPU_BFC_MEM_LIMIT_IN_MB.";
    if (error_.is_on_tpu())
      return "Delete the arrays that are no longer needed before this program runs, or lower the batch size.";
    if (failure_.failure().is_async) return shrink_step();
    return by_framework(
        "Try TF_GPU_ALLOCATOR=cuda_malloc_async, or turn memory growth off so that the pool is one region.",
        "Try XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async, or leave XLA_PYTHON_CLIENT_PREALLOCATE on so that the pool is one "
        "region.",
        "Try CUDA's own allocator: TF_GPU_ALLOCATOR=cuda_malloc_async for TensorFlow, "
        "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async for JAX.");
  }

  // Where the log shows that steps had fitted before.
  std::string find_what_changed() const {
    const RunAtFailure& run = failure_.run;
    if (failure_.is_program_small())
      return "Look for arrays that are kept from earlier steps or cells, and delete them or move them to the host.";
    if (run.begins_phase) {
      return fmt::format("The steps had fitted, and {} did not. Give it a smaller batch of its own.",
                         describe_phase(run.steps->phases, run.phase));
    }
    if (run.leaks != nullptr && run.leaks->leaked_bytes == 0 && run.steps_done > 0) {
      return fmt::format(
          "Nothing leaks, and {} had fitted. Look for what was larger this time: a longer input, or an evaluation's "
          "batch.",
          count_of(run.steps_done, "step"));
    }
    if (error_.epochs_done <= 0 && run.steps_done < 2) return "";
    return "Earlier steps had fitted. Look for tensors or models that are kept from one to the next, or for an input "
           "that is larger than the rest.";
  }

  Advice on_full_pool() const {
    if (!failure_.failure().from_text && failure_.verdict == FailureVerdict::kUnknown) return {};
    if (failure_.exceeds_any_device()) return {shrink_request(), question_shape()};
    std::string saving = save_by_role(0);
    if (saving.empty()) saving = shrink_step();
    return {shrink_by_guess(), find_what_changed(), saving, raise_limit()};
  }

  const Diagnosis& failure_;
  const RaisedError& error_;
  const Session& session_;
};

}  // namespace

std::vector<std::string> advice_for(const Diagnosis& failure, const Session& session) {
  const Adviser adviser(failure, session);
  Advice advice = adviser.on_cause();
  std::erase(advice, "");
  const std::string finding_out = adviser.on_finding_out();
  advice.resize(std::min(advice.size(), finding_out.empty() ? kMostAdvice : kMostAdvice - 1));
  if (!finding_out.empty()) advice.push_back(finding_out);
  return advice;
}

}  // namespace mlog

#include <fmt/format.h>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/words.h"
#include "oom/advice.h"
#include "oom/words.h"
#include "peak/words.h"
#include "tf/tracebacks.h"

namespace mlog {
namespace {

constexpr std::string_view kRecordCommand = "`memlog record -- python train.py`";

// Words each piece of advice in the job's own terms. Whether it is given is settled in advice.cpp.
class AdviceWriter {
 public:
  AdviceWriter(const Diagnosis& failure, const JobFacts& job, const Session& session)
      : failure_(failure), job_(job), session_(session) {}

  // "Do this, that, or the other."
  std::string sentence_for(const Alternatives& ways) const {
    std::string text;
    for (size_t i = 0; i < ways.size(); ++i) {
      if (i > 0) text += i + 1 == ways.size() ? ", or " : ", ";
      text += words_for(ways[i]);
    }
    return text.ends_with('.') ? text : text + ".";
  }

 private:
  std::string by_framework(std::string_view tensorflow, std::string_view jax, std::string_view either) const {
    if (job_.framework == Framework::kTensorFlow) return std::string(tensorflow);
    return std::string(job_.framework == Framework::kJax ? jax : either);
  }

  std::string_view device_tool() const { return job_.clues.on_rocm ? "rocm-smi" : "nvidia-smi"; }

  std::string_view fraction_variable() const {
    return job_.clues.settings.uses_new_fraction_name ? kNewFractionVariable : kFractionVariable;
  }

  std::string present_fraction() const {
    const std::optional<double> fraction = job_.clues.settings.fraction;
    return fraction ? fmt::format(" from {}", *fraction) : "";
  }

  std::string take_only_what_is_needed() const {
    return by_framework(
        "set TF_FORCE_GPU_ALLOW_GROWTH=true", "set XLA_PYTHON_CLIENT_PREALLOCATE=false",
        "set TF_FORCE_GPU_ALLOW_GROWTH=true for TensorFlow, or XLA_PYTHON_CLIENT_PREALLOCATE=false for JAX");
  }

  std::string mend_leak() const {
    const Leaks& leaks = *failure_.run.leaks;
    const bool host_grows = job_.memory == MemoryKind::kHost && leaks.host_climbs();
    // Of two leaks, where_to_look knows which says more.
    const bool are_two_leaks = leaks.host_grows() && failure_.run.leaked > 0;
    if (host_grows && !are_two_leaks && failure_.run.leaked <= leaks.climb_on_host())
      return advice_on_host(leaks.host.value());
    return where_to_look(leaks, session_.run());
  }

  std::string unpad() const {
    const std::string& source = failure_.mostly_padding()->source;
    return fmt::format(
        "A TPU pads the last dimension to a multiple of 128, and the one before to 8. Reshape or transpose {} so that "
        "its last is long",
        source.empty() ? "that buffer" : "the buffer at " + source);
  }

  std::string split_largest_buffer() const {
    const ListedBuffer& largest = *failure_.holders.front().listed;
    return fmt::format("Begin with the {} made at {}: compute it in pieces, or make its inputs smaller",
                       format_size(largest.bytes), largest.source);
  }

  std::string raise_fraction() const {
    const MemorySettings& settings = job_.clues.settings;
    if (settings.fraction || settings.uses_new_fraction_name)
      return fmt::format("Give JAX more of the GPU: raise {}{} to 0.95", fraction_variable(), present_fraction());
    return fmt::format(
        "JAX takes 75% of the GPU unless told otherwise. {}=0.95 gives it more. If the job sets {}, raise that instead",
        kFractionVariable, kNewFractionVariable);
  }

  std::string words_for(Advice advice) const;

  const Diagnosis& failure_;
  const JobFacts& job_;
  const Session& session_;
};

std::string AdviceWriter::words_for(Advice advice) const {
  const RunAtFailure& run = failure_.run;
  switch (advice) {
    case Advice::kConfirmKill:
      return "See whether it was memory: `dmesg -T | grep -i kill` on that machine, `sacct -j JOB` under Slurm, or "
             "`kubectl describe pod`. memlog reads what they print";
    case Advice::kMendLeak:
      return mend_leak();
    case Advice::kShrinkShuffleBuffer:
      return fmt::format("Shuffle fewer than {} elements at a time, or shuffle the files' names before reading them",
                         with_commas(job_.clues.shuffle_buffer));
    case Advice::kCompileLess:
      return by_framework(
          "Compile less: keep shapes steady, and make no new `tf.function` in a loop",
          "Compile less: make no new `jit` in a loop, keep shapes steady, and call `jax.clear_caches()` between runs",
          "Compile less: make no new `jit` in a loop, and keep shapes steady. In JAX, call `jax.clear_caches()` "
          "between runs");
    case Advice::kAllowMoreMappings:
      return "Allow more memory mappings, as with `sudo sysctl -w vm.max_map_count=1048576`. More RAM alone seldom "
             "helps";
    case Advice::kTurnOffUnifiedMemory:
      return "Even a small request failed, as where unified memory is not fully supported (WSL, Windows). Try without "
             "TF_FORCE_UNIFIED_MEMORY, and with a memory fraction below 1";
    case Advice::kBackUnifiedMemory:
      return "Give the job more RAM, or raise its container's or scheduler's limit: what does not fit on the GPU must "
             "fit there";
    case Advice::kShrinkArray:
      return "Make that array smaller, or work on it in pieces. If its size is a surprise, look for an unintended "
             "broadcast";
    case Advice::kAskSlurmForRam:
      return "Ask Slurm for more RAM with --mem (or --mem-per-cpu). A larger GPU will not help";
    case Advice::kAddRam:
      return "Give the job more RAM, or raise its container's or scheduler's limit. A larger GPU will not help";
    case Advice::kHoldLessData:
      return "Hold less data at once: read it from files batch by batch, " +
             by_framework("and shrink tf.data's shuffle and cache buffers", "with fewer workers and less prefetching",
                          "with smaller shuffle buffers and fewer workers");
    case Advice::kLookForHostLeak:
      return fmt::format("To look for a leak on the host, run {}. It follows the process's RSS from step to step",
                         kRecordCommand);
    case Advice::kPinLess:
      return "A larger GPU will not help. " +
             by_framework("Shrink tf.data's prefetch, shuffle and cache buffers, or the batches copied to the GPU",
                          "Copy or offload less at once, and prefetch fewer batches",
                          "Copy less to the GPU at once, and prefetch fewer batches");
    case Advice::kRaisePinnedLimit:
      return "If the machine has memory to spare, raise " +
             by_framework("TF_GPU_HOST_MEM_LIMIT_IN_MB", "XLA_PJRT_GPU_HOST_MEMORY_LIMIT_GB",
                          "TF_GPU_HOST_MEM_LIMIT_IN_MB for TensorFlow, or XLA_PJRT_GPU_HOST_MEMORY_LIMIT_GB for JAX");
    case Advice::kTurnOffGraphs:
      return "Turn XLA's graphs off with `XLA_FLAGS=--xla_gpu_enable_command_buffer=` (nothing follows the last sign)";
    case Advice::kFindOtherHolder:
      return fmt::format(
          "See in {} what else is on the GPU (another job, or an old notebook's kernel), and end it or pick a free GPU "
          "with {}_VISIBLE_DEVICES",
          device_tool(), job_.clues.on_rocm ? "HIP" : "CUDA");
    case Advice::kLowerFraction:
      return fmt::format(
          "Leave the driver more room beside the job's own pool: lower {}{}, and keep any TensorFlow in the process "
          "off the GPU",
          fraction_variable(), present_fraction());
    case Advice::kLeaveRoomForDriver:
      return "If the job is alone there, its own pool has left too little for the driver: " +
             take_only_what_is_needed();
    case Advice::kStopPreallocating:
      return "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, so that the pool may grow";
    case Advice::kShareDevice:
      return "Jobs that are to share a GPU must each take only what they need: " + take_only_what_is_needed();
    case Advice::kShortenSequence:
      return "Predict a shorter sequence, or split this one into parts: memory grows about with the square of the "
             "length";
    case Advice::kUnpad:
      return unpad();
    case Advice::kFeedInBatches:
      return "A smaller batch_size does not help. Feed the data in batches: from a generator, a keras.utils.Sequence, "
             "or a tf.data.Dataset made under `with tf.device(\"CPU\")`";
    case Advice::kFreeBeforeBuilding:
      return fmt::format(
          "The model was still being built, so a smaller batch does not help. See in {} whether another process holds "
          "the GPU, and free any earlier model (`keras.backend.clear_session()`)",
          device_tool());
    case Advice::kShrinkLayer:
      return "A smaller batch does not help here. Make that layer smaller: pool before a Flatten, or cut an "
             "embedding's vocabulary";
    case Advice::kShrinkOptimizer:
      return "This does not shrink with the batch. Make that layer smaller, or use an optimizer that keeps less, such "
             "as SGD or Adafactor";
    case Advice::kShortenAttention:
      return "Shorten the sequences: half the length takes a quarter of this memory";
    case Advice::kShrinkBlocks:
      return "This is a core's small working memory, which no batch size frees. Use smaller blocks in the kernel, or "
             "raise its limit (vmem_limit_bytes in Pallas)";
    case Advice::kSplitLargestBuffer:
      return split_largest_buffer();
    case Advice::kWorkInPieces:
      return "Freeing memory cannot help: the work must be done in smaller pieces";
    case Advice::kQuestionShape:
      return fmt::format("If the {} is a surprise, look for an unintended broadcast",
                         job_.has_shape ? "shape" : "size");
    case Advice::kDonate:
      return fmt::format("If the results replace arguments, donate those (`donate_argnums`). That saves up to {}",
                         format_size(job_.donatable));
    case Advice::kShardArguments:
      return "Much of it is the program's arguments. Shard them over more devices, or keep them in 16 bits";
    case Advice::kReturnLess:
      return "Most of it is the program's results. Return only what is needed, or reduce them inside the program";
    case Advice::kDropKeptArrays:
      return "Look for arrays that are kept from earlier steps or cells, and delete them or move them to the host";
    case Advice::kGivePhaseOwnBatch:
      return fmt::format("The steps had fitted, and {} did not. Give it a smaller batch of its own",
                         describe_phase(run.steps->phases, run.phase));
    case Advice::kFindLargerInput:
      return fmt::format(
          "Nothing leaks, and {} had fitted. Look for what was larger this time: a longer input, or an evaluation's "
          "batch",
          count_of(job_.steps_done, "step"));
    case Advice::kFreeEarlierModels:
      return "Free each model before the next is built: delete it, and call `keras.backend.clear_session()`. Or run "
             "each `fit` in a process of its own";
    case Advice::kFindWhatPilesUp:
      return "Earlier steps had fitted. Look for tensors or models that are kept from one to the next, or for an input "
             "that is larger than the rest";
    case Advice::kFindWhatWasThere:
      return fmt::format(
          "See in {} whether another process holds the GPU, and look for a model that is built or loaded again in a "
          "loop",
          device_tool());
    case Advice::kRestartNotebook:
      return "The models and arrays of earlier cells may still hold memory. Restart the kernel, and run only the cells "
             "that this one needs";
    case Advice::kShrinkModel:
      return "Most of the memory is the model's own, which no batch size changes. Make it smaller";
    case Advice::kForecastBatch:
      return fmt::format(
          "Lower the batch size{}. Record two sizes that run, and `memlog forecast small.pb larger.pb` gives the "
          "largest that fits",
          job_.batch_size ? " from " + with_commas(*job_.batch_size) : "");
    case Advice::kBestSaving:
      return describe_saving(run.savings.at(0), job_.framework);
    case Advice::kNextSaving:
      return describe_saving(run.savings.at(1), job_.framework);
    case Advice::kShrinkInput:
      return "The batch size is already 1. Make the input smaller (scale it down, or cut it into tiles)";
    case Advice::kLowerBatch:
      return "Lower the batch size";
    case Advice::kLowerPredictionBatch:
      return fmt::format("Predict or evaluate fewer than {} inputs at a time (`batch_size`), or smaller ones",
                         with_commas(job_.batch_size.value_or(0)));
    case Advice::kPredictLess:
      return "Give the model less at once: a smaller input, or fewer inputs in each call";
    case Advice::kComputeLess:
      return "Work on less at once: a smaller input, or a smaller batch if the job has one";
    case Advice::kUse16Bits:
      return by_framework("use mixed precision", "compute in bfloat16", "compute in 16 bits");
    case Advice::kRecompute:
      return "recompute activations " +
             by_framework("(`tf.recompute_grad`)", "(`jax.checkpoint`)", "in the backward pass");
    case Advice::kQuestionLimit:
      return fmt::format(
          "A limit of {} is less than any GPU has. Either one is configured, or another process held the GPU when this "
          "one started: see {}",
          format_figure(failure_.limit), device_tool());
    case Advice::kRaiseCpuPool:
      return "If the machine has memory to spare, raise TF_CPU_BFC_MEM_LIMIT_IN_MB";
    case Advice::kRaiseFraction:
      return raise_fraction();
    case Advice::kRaiseUnifiedFraction:
      return fmt::format(
          "With unified memory the job may take {} times the GPU's size. If the host has the RAM, raise that{}",
          fraction_variable(), present_fraction());
    case Advice::kUseLargerGpu:
      return "Run it on a larger GPU. Several small ones do not add up";
    case Advice::kSteadySizes:
      return "Keep tensor sizes the same from step to step (pad or bucket the inputs), and make long-lived tensors "
             "first";
    case Advice::kUseDriversAllocator:
      return by_framework("Try TF_GPU_ALLOCATOR=cuda_malloc_async", "Try XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async",
                          "Try CUDA's own allocator (TF_GPU_ALLOCATOR=cuda_malloc_async for TensorFlow, "
                          "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async for JAX)");
    case Advice::kKeepOneRegion:
      return by_framework("turn memory growth off", "leave XLA_PYTHON_CLIENT_PREALLOCATE on",
                          "let the job take its memory at once") +
             " so that the pool is one region";
    case Advice::kDeleteArrays:
      return "Delete the arrays that are no longer needed before this program runs";
    case Advice::kGiveFigures:
      return fmt::format("A binary dump has no request or limit. The job's error message has both: `{}`",
                         session_.command("oom", "--request SIZE --limit SIZE"));
    case Advice::kGiveEarlierLines:
      return "Give memlog all of the job's stderr, with TF_CPP_MIN_LOG_LEVEL=0 set: the lines before this one may say "
             "which memory ran out";
    case Advice::kShowJaxDump:
      return "JAX hides the allocator's dump unless TF_CPP_MIN_LOG_LEVEL=0. Set that, and give memlog all of stderr to "
             "see what held the memory";
    case Advice::kGiveDump:
      return "Give memlog all of stderr, with TF_CPP_MIN_LOG_LEVEL=0 set: from the line \"ran out of memory\" on, the "
             "allocator lists what it held";
    case Advice::kListLiveArrays:
      return "`jax.live_arrays()` lists what the job holds. Call it in two different steps to see if that grows";
    case Advice::kRecord:
      return fmt::format("To see which layers hold the memory, and whether it grows, run {}", kRecordCommand);
  }
  unreachable();
}

}  // namespace

std::vector<std::string> advice_for(const Diagnosis& failure, const Session& session) {
  const JobFacts job = facts_of(failure, session.run().input.shows_memory());
  const AdviceWriter writer(failure, job, session);
  std::vector<std::string> sentences;
  for (const Alternatives& ways : choose_advice(job)) sentences.push_back(writer.sentence_for(ways));
  return sentences;
}

}  // namespace mlog

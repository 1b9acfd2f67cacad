#include "oom/advice.h"

#include <algorithm>
#include <array>

namespace mlog {
namespace {

constexpr size_t kMostAdvice = 3;
// No GPU that TensorFlow supports has less.
constexpr Bytes kSmallestGpu = 1024 * kMiB;

using Job = const JobFacts&;

// The job.

bool is_jax(Job job) { return job.framework == Framework::kJax; }
bool is_tensorflow(Job job) { return job.framework == Framework::kTensorFlow; }
bool is_on_accelerator(Job job) { return job.memory == MemoryKind::kGpu || job.memory == MemoryKind::kTpu; }
bool trains(Job job) {
  return job.clues.activity == JobActivity::kTraining || job.clues.activity == JobActivity::kTrainingStep;
}
bool predicts(Job job) { return job.clues.activity == JobActivity::kPredicting; }
bool predicts_one_sequence(Job job) { return predicts(job) && job.clues.input_length > 0; }
bool had_fitted(Job job) { return job.clues.epochs_done > 0 || job.steps_done > 1; }
bool takes_pool_at_once(Job job) { return !job.clues.settings.grows_pool && !job.clues.settings.replaces_allocator; }

// The trouble.

// As far as is known: a job that is killed for no stated reason most often is.
bool is_short_of_ram(Job job) {
  return job.grounds == Grounds::kKilledForMemory || job.grounds == Grounds::kKilledWhileGrowing ||
         job.grounds == Grounds::kHostRefused || job.grounds == Grounds::kKilled;
}

bool is_large_on_host(Job job) {
  // Below this, a request is not what is wrong.
  constexpr Bytes kLargeOnAnyHost = 1024 * kMiB;
  return job.grounds == Grounds::kHostRefused && job.request >= kLargeOnAnyHost;
}

// And nothing more definite is known to have taken the RAM.
bool may_hold_much_data(Job job) {
  return is_short_of_ram(job) && !job.leaks && job.clues.shuffle_buffer == 0 && !predicts_one_sequence(job);
}

// The log does not show what filled the pool.
bool is_open(Job job) {
  return (job.grounds == Grounds::kFull || job.grounds == Grounds::kTooLittleSaid) && !job.is_bare_binary_dump;
}
bool could_never_fit(Job job) {
  return job.grounds == Grounds::kRequestOverLimit || job.grounds == Grounds::kBeyondAnyDevice;
}

bool needs_less(Job job) {
  const bool is_of_model_on_host =
      job.grounds == Grounds::kUnifiedMemory || (job.grounds == Grounds::kHostRefused && job.tensor);
  return cause_of(job.grounds) == FailureCause::kTooLarge || is_open(job) || is_of_model_on_host;
}

// With no sign of work that would have taken it. JAX's pool is its own from the start.
bool was_gone_before(Job job) {
  const bool has_worked =
      had_fitted(job) || job.clues.earlier_fits > 0 || job.clues.activity == JobActivity::kTrainingStep;
  return job.grounds == Grounds::kTooLittleSaid && job.memory == MemoryKind::kGpu && !is_jax(job) &&
         job.is_request_small && !job.tensor && !job.knows_use && !has_worked;
}

// What would help.

bool may_change_allocator(Job job) {
  return job.memory == MemoryKind::kGpu && !job.clues.on_rocm && !job.is_old_tensorflow &&
         !job.clues.settings.replaces_allocator;
}

bool depends_on_batch(Job job) {
  return job.tensor != TensorGuess::kWholeArray && job.tensor != TensorGuess::kWeight &&
         job.tensor != TensorGuess::kOptimizerState && job.memory != MemoryKind::kTpuCore;
}

bool may_shrink_work(Job job) {
  const bool must = needs_less(job) || (job.grounds == Grounds::kFragmented && !may_change_allocator(job));
  const bool is_elsewhere = job.is_mostly_model || (is_open(job) && job.is_program_small);
  return must && depends_on_batch(job) && !is_elsewhere && !predicts_one_sequence(job);
}

// Unless other advice has said so, with what the records add.
bool may_lower_batch(Job job) {
  return may_shrink_work(job) && job.batch_size != 1 && job.grounds != Grounds::kFirstStep &&
         !(is_open(job) && job.begins_phase);
}

// Where there are records, the savings say how much each would bring.
bool may_slim_step(Job job) {
  return (may_lower_batch(job) || (may_shrink_work(job) && job.batch_size == 1)) && trains(job) && job.savings == 0;
}

bool is_much_of_program(Bytes part, Job job) {
  // A program has arguments, results and temporaries, which are rarely even.
  constexpr Bytes kPartsOfProgram = 4;
  return part > 0 && part >= job.program / kPartsOfProgram && !job.is_program_small;
}

bool larger_fraction_may_do(Job job) {
  constexpr double kDefaultFraction = 0.75;
  constexpr double kLargestFraction = 0.95;
  constexpr double kFractionWorthRaising = 0.9;
  const MemorySettings& settings = job.clues.settings;
  const double fraction = settings.fraction.value_or(kDefaultFraction);
  // The programs that predict a sequence set their own.
  if (!is_jax(job) || job.memory != MemoryKind::kGpu || job.driver_refused || predicts_one_sequence(job)) return false;
  if (settings.unifies_memory || settings.replaces_allocator || fraction >= kFractionWorthRaising) return false;
  const auto needs = static_cast<double>(std::max(job.program, job.request));
  // Few have a GPU of over half the largest size.
  const std::optional<Bytes> has = job.budget ? job.budget : job.limit;
  return needs <=
         (has ? static_cast<double>(*has) / fraction : static_cast<double>(kLargestDevice) / 2) * kLargestFraction;
}

enum class Standing : uint8_t {
  kAlone,
  kOr,    // It is an alternative to the advice before it, which holds whenever this does.
  kLast,  // The first of these that holds always has a place, the last.
};

struct AdviceRule {
  Advice advice;
  bool (*helps)(Job job);
  Standing standing = Standing::kAlone;
};

// The most promising comes first.
constexpr auto kAdviceRules = std::to_array<AdviceRule>({
    // The host.
    {Advice::kConfirmKill, [](Job job) { return job.grounds == Grounds::kKilled; }},
    {Advice::kMendLeak, [](Job job) { return job.leaks && (is_short_of_ram(job) || job.grounds == Grounds::kLeak); }},
    {Advice::kShrinkShuffleBuffer, [](Job job) { return is_short_of_ram(job) && job.clues.shuffle_buffer > 0 && !job.leaks; }},
    {Advice::kCompileLess, [](Job job) { return job.grounds == Grounds::kCpuCompiler; }},
    {Advice::kAllowMoreMappings, [](Job job) { return job.grounds == Grounds::kCpuCompiler; }},
    {Advice::kTurnOffUnifiedMemory, [](Job job) { return job.grounds == Grounds::kUnifiedMemory && job.is_request_small; }},
    {Advice::kBackUnifiedMemory, [](Job job) { return job.grounds == Grounds::kUnifiedMemory; }},
    {Advice::kShrinkArray, [](Job job) { return is_large_on_host(job) && !job.tensor; }},
    {Advice::kAskSlurmForRam, [](Job job) { return job.is_under_slurm; }},
    {Advice::kAddRam, [](Job job) { return is_short_of_ram(job) && job.grounds != Grounds::kKilled && !job.is_under_slurm && !is_large_on_host(job); }},
    {Advice::kHoldLessData, [](Job job) { return may_hold_much_data(job) && !job.exceeds_any_device && !job.tensor; }},
    {Advice::kLookForHostLeak, [](Job job) { return may_hold_much_data(job) && !is_large_on_host(job) && !job.is_recorded && !is_jax(job); }},
    {Advice::kPinLess, [](Job job) { return job.grounds == Grounds::kPinnedMemory; }},
    {Advice::kRaisePinnedLimit, [](Job job) { return job.grounds == Grounds::kPinnedMemory; }},

    // A device that is taken.
    {Advice::kTurnOffGraphs, [](Job job) { return job.grounds == Grounds::kGraphOutsidePool && !job.clues.settings.turns_graphs_off; }},
    {Advice::kLowerFraction, [](Job job) { return job.grounds == Grounds::kGraphOutsidePool && !is_tensorflow(job); }},
    {Advice::kStopPreallocating, [](Job job) { return job.grounds == Grounds::kPoolAborted; }},
    {Advice::kFindOtherHolder, [](Job job) { return cause_of(job.grounds) == FailureCause::kDeviceTaken; }},
    {Advice::kLowerFraction, [](Job job) { return job.grounds == Grounds::kDriverError && is_jax(job) && !job.clues.settings.replaces_allocator; }},
    {Advice::kLeaveRoomForDriver, [](Job job) { return takes_pool_at_once(job) && (job.grounds == Grounds::kDriverError ? !is_jax(job) : job.grounds == Grounds::kGraphOutsidePool && is_tensorflow(job)); }},
    {Advice::kShareDevice, [](Job job) { return job.grounds == Grounds::kPoolCouldNotGrow && takes_pool_at_once(job); }},

    // What asked for the memory.
    {Advice::kShortenSequence, [](Job job) { return predicts_one_sequence(job) && (needs_less(job) || is_short_of_ram(job)); }},
    {Advice::kUnpad, [](Job job) { return needs_less(job) && job.is_mostly_padding; }},
    {Advice::kFeedInBatches, [](Job job) { return (needs_less(job) || job.grounds == Grounds::kFragmented) && job.tensor == TensorGuess::kWholeArray; }},
    {Advice::kFreeBeforeBuilding, [](Job job) { return needs_less(job) && job.tensor == TensorGuess::kWeight && job.is_request_small; }},
    {Advice::kShrinkLayer, [](Job job) { return needs_less(job) && job.tensor == TensorGuess::kWeight && !job.is_request_small; }},
    {Advice::kShrinkOptimizer, [](Job job) { return needs_less(job) && job.tensor == TensorGuess::kOptimizerState; }},
    {Advice::kShortenAttention, [](Job job) { return needs_less(job) && job.tensor == TensorGuess::kAttentionScores; }},
    {Advice::kShrinkBlocks, [](Job job) { return job.memory == MemoryKind::kTpuCore; }},
    {Advice::kWorkInPieces, [](Job job) { return could_never_fit(job) && depends_on_batch(job) && !predicts_one_sequence(job); }},
    {Advice::kSplitLargestBuffer, [](Job job) { return may_shrink_work(job) && job.has_users_line_for_largest; }},
    {Advice::kQuestionShape, [](Job job) { return could_never_fit(job) && !job.tensor && (job.has_shape || job.exceeds_any_device) && !predicts_one_sequence(job); }},
    {Advice::kDonate, [](Job job) { return needs_less(job) && is_jax(job) && !predicts(job) && is_much_of_program(job.donatable, job); }},
    {Advice::kReturnLess, [](Job job) { return may_shrink_work(job) && job.program > 0 && job.results - job.arguments > job.program / 2; }},

    // What else was held.
    {Advice::kDropKeptArrays, [](Job job) { return is_open(job) && job.is_program_small; }},
    {Advice::kGivePhaseOwnBatch, [](Job job) { return is_open(job) && job.begins_phase; }},
    {Advice::kFindLargerInput, [](Job job) { return is_open(job) && !job.begins_phase && job.leaks_nothing && job.steps_done > 0; }},
    {Advice::kFreeEarlierModels, [](Job job) { return is_open(job) && !job.is_recorded && job.clues.earlier_fits > 0; }},
    {Advice::kFindWhatPilesUp, [](Job job) { return is_open(job) && had_fitted(job) && !job.begins_phase && !job.leaks_nothing && !job.is_program_small; }},
    {Advice::kFindWhatWasThere, was_gone_before},

    // The size of the work.
    {Advice::kShrinkModel, [](Job job) { return job.grounds == Grounds::kFirstStep && job.is_mostly_model && depends_on_batch(job); }},
    {Advice::kForecastBatch, [](Job job) { return job.grounds == Grounds::kFirstStep && may_shrink_work(job) && job.batch_size != 1; }},
    {Advice::kShrinkInput, [](Job job) { return may_shrink_work(job) && job.batch_size == 1; }},
    {Advice::kLowerBatch, [](Job job) { return may_lower_batch(job) && !predicts(job) && (trains(job) || job.batch_size.has_value()); }},
    {Advice::kLowerPredictionBatch, [](Job job) { return may_lower_batch(job) && predicts(job) && job.batch_size; }},
    {Advice::kPredictLess, [](Job job) { return may_lower_batch(job) && predicts(job) && !job.batch_size; }},
    {Advice::kComputeLess, [](Job job) { return may_lower_batch(job) && job.clues.activity == JobActivity::kUnknown && !job.batch_size; }},
    {Advice::kUse16Bits, [](Job job) { return may_slim_step(job) && !job.is_in_16_bits && is_on_accelerator(job); }, Standing::kOr},
    {Advice::kRecompute, [](Job job) { return may_slim_step(job); }, Standing::kOr},
    {Advice::kBestSaving, [](Job job) { return needs_less(job) && !could_never_fit(job) && job.savings > 0; }},
    {Advice::kNextSaving, [](Job job) { return job.grounds == Grounds::kFirstStep && job.savings > 1; }},
    {Advice::kShardArguments, [](Job job) { return needs_less(job) && is_jax(job) && !predicts_one_sequence(job) && !is_much_of_program(job.donatable, job) && (job.budget == 0 || is_much_of_program(job.arguments, job)); }},
    {Advice::kRestartNotebook, [](Job job) { return (is_open(job) || job.grounds == Grounds::kFirstEpoch) && job.clues.in_notebook; }},

    // The pool.
    {Advice::kQuestionLimit, [](Job job) { return job.grounds == Grounds::kRequestOverLimit && job.memory == MemoryKind::kGpu && job.limit.value_or(kSmallestGpu) < kSmallestGpu; }},
    {Advice::kRaiseFraction, [](Job job) { return needs_less(job) && larger_fraction_may_do(job); }},
    {Advice::kRaiseUnifiedFraction, [](Job job) { return needs_less(job) && job.memory == MemoryKind::kGpu && is_jax(job) && job.clues.settings.unifies_memory; }},
    {Advice::kUseLargerGpu, [](Job job) { return needs_less(job) && job.memory == MemoryKind::kGpu && predicts_one_sequence(job) && !job.exceeds_any_device; }},
    {Advice::kSteadySizes, [](Job job) { return job.grounds == Grounds::kFragmented && !predicts_one_sequence(job); }},
    {Advice::kUseDriversAllocator, [](Job job) { return job.grounds == Grounds::kFragmented && may_change_allocator(job); }},
    {Advice::kKeepOneRegion, [](Job job) { return job.grounds == Grounds::kFragmented && may_change_allocator(job) && (job.has_several_regions || job.clues.settings.grows_pool); }, Standing::kOr},
    {Advice::kDeleteArrays, [](Job job) { return job.grounds == Grounds::kFragmented && job.memory == MemoryKind::kTpu; }},
    {Advice::kRaiseCpuPool, [](Job job) { return (needs_less(job) || job.grounds == Grounds::kFragmented) && job.memory == MemoryKind::kCpuPool && !job.exceeds_any_device; }},
    {Advice::kMendLeak, [](Job job) { return job.leaks && job.grounds == Grounds::kFragmented; }},

    // What would let memlog say more.
    {Advice::kGiveFigures, [](Job job) { return job.is_bare_binary_dump; }, Standing::kLast},
    {Advice::kGiveEarlierLines, [](Job job) { return job.grounds == Grounds::kUnknownWords; }, Standing::kLast},
    {Advice::kShowJaxDump, [](Job job) { return is_jax(job) && job.lacks_dump && job.memory == MemoryKind::kGpu && !could_never_fit(job) && !job.is_recorded; }, Standing::kLast},
    {Advice::kGiveDump, [](Job job) { return is_open(job) && !job.is_recorded && job.lacks_dump; }, Standing::kLast},
    {Advice::kListLiveArrays, [](Job job) { return is_open(job) && !job.is_recorded && is_jax(job) && !predicts_one_sequence(job); }, Standing::kLast},
    {Advice::kRecord, [](Job job) { return is_open(job) && !job.is_recorded && !is_jax(job) && job.memory != MemoryKind::kTpu; }, Standing::kLast},
});

}  // namespace

std::vector<Alternatives> choose_advice(const JobFacts& job) {
  std::vector<Alternatives> chosen;
  std::optional<Advice> last;
  for (const AdviceRule& rule : kAdviceRules) {
    if (!rule.helps(job)) continue;
    if (rule.standing == Standing::kLast) {
      last = last.value_or(rule.advice);
    } else if (rule.standing == Standing::kOr && !chosen.empty()) {
      chosen.back().push_back(rule.advice);
    } else {
      chosen.push_back({rule.advice});
    }
  }
  chosen.resize(std::min(chosen.size(), last ? kMostAdvice - 1 : kMostAdvice));
  if (last) chosen.push_back({*last});
  return chosen;
}

}  // namespace mlog

#include "oom/advice.h"

#include <algorithm>
#include <array>

namespace mlog {
namespace {

constexpr size_t kMostAdvice = 3;
// No GPU that TensorFlow supports has less.
constexpr Bytes kSmallestGpu = 1024 * kMiB;

using Job = const JobFacts&;

bool always(Job /*job*/) { return true; }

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

template <Grounds... Some>
bool on(Job job) {
  return ((job.grounds == Some) || ...);
}

// As far as is known: a job that is killed for no stated reason most often is.
bool is_short_of_ram(Job job) {
  return on<Grounds::kKilledForMemory, Grounds::kKilledWhileGrowing, Grounds::kHostRefused, Grounds::kKilled>(job);
}

bool is_large_on_host(Job job) {
  // Below this, a request is not what is wrong.
  constexpr Bytes kLargeOnAnyHost = 1024 * kMiB;
  return job.grounds == Grounds::kHostRefused && job.request >= kLargeOnAnyHost;
}

// One that has been full in earlier epochs takes no more in this one.
bool fills_shuffle_buffer(Job job) { return job.clues.shuffle_buffer > 0 && !had_fitted(job); }

// And nothing more definite is known to have taken the RAM.
bool may_hold_much_data(Job job) {
  return is_short_of_ram(job) && !job.leaks && !fills_shuffle_buffer(job) && !predicts_one_sequence(job);
}

// The log does not show what filled the pool.
bool is_open(Job job) { return on<Grounds::kFull, Grounds::kTooLittleSaid>(job) && !job.is_bare_binary_dump; }
bool could_never_fit(Job job) { return on<Grounds::kRequestOverLimit, Grounds::kBeyondAnyDevice>(job); }
bool may_say_more(Job job) { return !job.is_recorded && !could_never_fit(job); }

bool needs_less(Job job) {
  const bool is_of_model_on_host =
      job.grounds == Grounds::kUnifiedMemory || (job.grounds == Grounds::kHostRefused && job.tensor);
  return cause_of(job.grounds) == FailureCause::kTooLarge || is_open(job) || is_of_model_on_host;
}

// With no sign of work that would have taken it. JAX's pool is its own from the start.
bool was_gone_before(Job job) {
  const bool has_worked =
      had_fitted(job) || job.clues.earlier_fits > 0 || job.clues.activity == JobActivity::kTrainingStep;
  return job.memory == MemoryKind::kGpu && !is_jax(job) && job.is_request_small && !job.tensor && !job.knows_use &&
         !has_worked;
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

bool may_need_less_work(Job job) {
  return needs_less(job) || (job.grounds == Grounds::kFragmented && !may_change_allocator(job));
}

bool may_shrink_work(Job job) {
  const bool is_model = job.grounds == Grounds::kFirstStep && job.is_mostly_model;
  const bool is_elsewhere = is_model || (is_open(job) && job.is_program_small);
  return may_need_less_work(job) && depends_on_batch(job) && !is_elsewhere && !predicts_one_sequence(job);
}

// Unless other advice has said so, with what the records add.
bool may_lower_batch(Job job) {
  return may_shrink_work(job) && job.batch_size != 1 && job.grounds != Grounds::kFirstStep && !job.begins_phase;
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

// They are much of it, or leave XLA no budget, and donating them would not do.
bool needs_its_arguments(Job job) {
  return (job.budget == 0 || is_much_of_program(job.arguments, job)) && !is_much_of_program(job.donatable, job);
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
  bool (*is_for)(Job job);          // The trouble that it answers.
  bool (*helps)(Job job) = always;  // What else must be true.
  Standing standing = Standing::kAlone;
};

// The most promising comes first.
// clang-format off
constexpr auto kAdviceRules = std::to_array<AdviceRule>({
    // The host.
    {Advice::kConfirmKill, on<Grounds::kKilled>},
    {Advice::kMendLeak, is_short_of_ram, [](Job job) { return job.leaks; }},
    {Advice::kShrinkShuffleBuffer, is_short_of_ram, [](Job job) { return fills_shuffle_buffer(job) && !job.leaks; }},
    {Advice::kCompileLess, on<Grounds::kCpuCompiler>},
    {Advice::kAllowMoreMappings, on<Grounds::kCpuCompiler>},
    {Advice::kTurnOffUnifiedMemory, on<Grounds::kUnifiedMemory>, [](Job job) { return job.is_request_small; }},
    {Advice::kBackUnifiedMemory, on<Grounds::kUnifiedMemory>},
    {Advice::kShrinkArray, is_large_on_host, [](Job job) { return !job.tensor; }},
    {Advice::kAskSlurmForRam, on<Grounds::kKilledForMemory>, [](Job job) { return job.is_under_slurm; }},
    {Advice::kAddRam, on<Grounds::kKilledForMemory, Grounds::kKilledWhileGrowing, Grounds::kHostRefused>,
     [](Job job) { return !job.is_under_slurm && !is_large_on_host(job); }},
    {Advice::kHoldLessData, may_hold_much_data, [](Job job) { return !job.exceeds_any_device && !job.tensor; }},
    {Advice::kLookForHostLeak, may_hold_much_data,
     [](Job job) { return !is_large_on_host(job) && !job.is_recorded && !is_jax(job); }},
    {Advice::kPinLess, on<Grounds::kPinnedMemory>},
    {Advice::kRaisePinnedLimit, on<Grounds::kPinnedMemory>},

    // A device that is taken.
    {Advice::kTurnOffGraphs, on<Grounds::kGraphOutsidePool>,
     [](Job job) { return !job.clues.settings.turns_graphs_off; }},
    {Advice::kLowerFraction, on<Grounds::kGraphOutsidePool>, [](Job job) { return !is_tensorflow(job); }},
    {Advice::kLeaveRoomForDriver, on<Grounds::kGraphOutsidePool>,
     [](Job job) { return is_tensorflow(job) && takes_pool_at_once(job); }},
    {Advice::kStopPreallocating, on<Grounds::kPoolAborted>},
    {Advice::kFindOtherHolder,
     on<Grounds::kDriverError, Grounds::kGraphOutsidePool, Grounds::kPoolCouldNotGrow, Grounds::kPoolAborted>},
    {Advice::kLowerFraction, on<Grounds::kDriverError>,
     [](Job job) { return is_jax(job) && !job.clues.settings.replaces_allocator; }},
    {Advice::kLeaveRoomForDriver, on<Grounds::kDriverError>,
     [](Job job) { return !is_jax(job) && takes_pool_at_once(job); }},
    {Advice::kShareDevice, on<Grounds::kPoolCouldNotGrow>, takes_pool_at_once},

    // A pool that is fragmented, or has leaked.
    {Advice::kFeedInBatches, on<Grounds::kFragmented>, [](Job job) { return job.tensor == TensorGuess::kWholeArray; }},
    {Advice::kSteadySizes, on<Grounds::kFragmented>, [](Job job) { return !predicts_one_sequence(job); }},
    {Advice::kUseDriversAllocator, on<Grounds::kFragmented>, may_change_allocator},
    {Advice::kKeepOneRegion, on<Grounds::kFragmented>,
     [](Job job) { return may_change_allocator(job) && (job.has_several_regions || job.clues.settings.grows_pool); },
     Standing::kOr},
    {Advice::kDeleteArrays, on<Grounds::kFragmented>, [](Job job) { return job.memory == MemoryKind::kTpu; }},
    {Advice::kRaiseCpuPool, on<Grounds::kFragmented>, [](Job job) { return job.memory == MemoryKind::kCpuPool; }},
    {Advice::kMendLeak, on<Grounds::kLeak, Grounds::kFragmented>, [](Job job) { return job.leaks; }},

    // What asked for the memory.
    {Advice::kShortenSequence, predicts_one_sequence,
     [](Job job) { return may_need_less_work(job) || is_short_of_ram(job); }},
    {Advice::kGivePhaseOwnBatch, needs_less, [](Job job) { return job.begins_phase; }},
    {Advice::kUnpad, needs_less, [](Job job) { return job.is_mostly_padding; }},
    {Advice::kFeedInBatches, needs_less, [](Job job) { return job.tensor == TensorGuess::kWholeArray; }},
    {Advice::kFreeBeforeBuilding, needs_less,
     [](Job job) { return job.tensor == TensorGuess::kWeight && job.is_request_small; }},
    {Advice::kShrinkLayer, needs_less,
     [](Job job) { return job.tensor == TensorGuess::kWeight && !job.is_request_small; }},
    {Advice::kShrinkOptimizer, needs_less, [](Job job) { return job.tensor == TensorGuess::kOptimizerState; }},
    {Advice::kShortenAttention, needs_less, [](Job job) { return job.tensor == TensorGuess::kAttentionScores; }},
    {Advice::kShrinkBlocks, needs_less, [](Job job) { return job.memory == MemoryKind::kTpuCore; }},
    {Advice::kWorkInPieces, could_never_fit, may_shrink_work},
    {Advice::kQuestionLimit, on<Grounds::kRequestOverLimit>,
     [](Job job) { return job.memory == MemoryKind::kGpu && job.limit.value_or(kSmallestGpu) < kSmallestGpu; }},
    {Advice::kSplitLargestBuffer, may_shrink_work, [](Job job) { return job.has_users_line_for_largest; }},
    {Advice::kQuestionShape, could_never_fit,
     [](Job job) { return may_lower_batch(job) && !job.tensor && (job.has_shape || job.exceeds_any_device); }},
    {Advice::kDonate, needs_less,
     [](Job job) { return is_jax(job) && !predicts(job) && is_much_of_program(job.donatable, job); }},
    {Advice::kReturnLess, may_shrink_work,
     [](Job job) { return job.program > 0 && job.results - job.arguments > job.program / 2; }},

    // What else was held.
    {Advice::kDropKeptArrays, is_open, [](Job job) { return job.is_program_small; }},
    {Advice::kFindLargerInput, is_open,
     [](Job job) { return !job.begins_phase && job.leaks_nothing && job.steps_done > 0; }},
    {Advice::kFreeEarlierModels, is_open, [](Job job) { return !job.is_recorded && job.clues.earlier_fits > 0; }},
    {Advice::kFindWhatPilesUp, is_open,
     [](Job job) { return had_fitted(job) && !job.begins_phase && !job.leaks_nothing && !job.is_program_small; }},
    {Advice::kFindWhatWasThere, on<Grounds::kTooLittleSaid>, was_gone_before},

    // The size of the work.
    {Advice::kShrinkModel, on<Grounds::kFirstStep>,
     [](Job job) { return job.is_mostly_model && depends_on_batch(job); }},
    {Advice::kForecastBatch, on<Grounds::kFirstStep>,
     [](Job job) { return may_shrink_work(job) && job.batch_size != 1; }},
    {Advice::kShrinkInput, may_shrink_work, [](Job job) { return job.batch_size == 1; }},
    {Advice::kLowerBatch, may_lower_batch, [](Job job) { return trains(job) || (job.batch_size && !predicts(job)); }},
    {Advice::kLowerPredictionBatch, may_lower_batch, [](Job job) { return predicts(job) && job.batch_size; }},
    {Advice::kPredictLess, may_lower_batch, [](Job job) { return predicts(job) && !job.batch_size; }},
    {Advice::kComputeLess, may_lower_batch, [](Job job) { return !trains(job) && !predicts(job) && !job.batch_size; }},
    {Advice::kUse16Bits, may_slim_step, [](Job job) { return !job.is_in_16_bits && is_on_accelerator(job); },
     Standing::kOr},
    {Advice::kRecompute, may_slim_step, always, Standing::kOr},
    {Advice::kBestSaving, needs_less, [](Job job) { return !could_never_fit(job) && job.savings > 0; }},
    {Advice::kNextSaving, on<Grounds::kFirstStep>, [](Job job) { return job.savings > 1; }},
    {Advice::kShardArguments, needs_less,
     [](Job job) { return is_jax(job) && !predicts_one_sequence(job) && needs_its_arguments(job); }},
    {Advice::kRestartNotebook, on<Grounds::kFull, Grounds::kTooLittleSaid, Grounds::kFirstEpoch>,
     [](Job job) { return job.clues.in_notebook; }},

    // The size of the pool.
    {Advice::kRaiseFraction, needs_less, larger_fraction_may_do},
    {Advice::kRaiseUnifiedFraction, needs_less,
     [](Job job) { return job.memory == MemoryKind::kGpu && is_jax(job) && job.clues.settings.unifies_memory; }},
    {Advice::kUseLargerGpu, needs_less,
     [](Job job) { return job.memory == MemoryKind::kGpu && predicts_one_sequence(job) && !job.exceeds_any_device; }},
    {Advice::kRaiseCpuPool, needs_less,
     [](Job job) { return job.memory == MemoryKind::kCpuPool && !job.exceeds_any_device; }},

    // What would let memlog say more.
    {Advice::kGiveFigures, always, [](Job job) { return job.is_bare_binary_dump; }, Standing::kLast},
    {Advice::kGiveEarlierLines, on<Grounds::kUnknownWords>, always, Standing::kLast},
    {Advice::kShowJaxDump, may_say_more,
     [](Job job) { return is_jax(job) && job.lacks_dump && job.memory == MemoryKind::kGpu; }, Standing::kLast},
    {Advice::kGiveDump, is_open, [](Job job) { return may_say_more(job) && job.lacks_dump; }, Standing::kLast},
    {Advice::kListLiveArrays, is_open,
     [](Job job) { return may_say_more(job) && is_jax(job) && !predicts_one_sequence(job); }, Standing::kLast},
    {Advice::kRecord, is_open,
     [](Job job) { return may_say_more(job) && !is_jax(job) && job.memory != MemoryKind::kTpu; }, Standing::kLast},
});
// clang-format on

}  // namespace

std::vector<Alternatives> choose_advice(const JobFacts& job) {
  std::vector<Alternatives> chosen;
  std::optional<Advice> last;
  for (const AdviceRule& rule : kAdviceRules) {
    if (!rule.is_for(job) || !rule.helps(job)) continue;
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

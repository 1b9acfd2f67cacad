// What to do about a failure. Wrong advice is worse than none, so each piece has a row in advice.cpp that says what
// must be true for it to help, and is given only if the log shows that.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/failure.h"
#include "oom/diagnosis.h"
#include "tf/dtype.h"

namespace mlog {

enum class MemoryKind : uint8_t { kGpu, kTpu, kTpuCore, kCpuPool, kHost };

// All that advice may depend on. What the log does not show is false, 0 or absent.
struct JobFacts {
  Grounds grounds = Grounds::kTooLittleSaid;
  Framework framework = Framework::kUnknown;
  MemoryKind memory = MemoryKind::kGpu;
  JobClues clues{};
  std::optional<int64_t> batch_size{};
  bool is_under_slurm = false;
  bool driver_refused = false;
  bool is_old_tensorflow = false;  // From before cuda_malloc_async.

  // The request.
  Bytes request = 0;
  std::optional<TensorGuess> tensor{};
  bool has_shape = false;
  bool is_in_16_bits = false;
  bool is_request_small = false;
  bool exceeds_any_device = false;

  // The compiled program.
  Bytes program = 0;
  Bytes arguments = 0;
  Bytes results = 0;
  Bytes donatable = 0;  // The results that could have their arguments' memory, and do not.
  bool is_program_small = false;
  bool is_mostly_padding = false;
  bool has_users_line_for_largest = false;

  // The pool.
  std::optional<Bytes> limit{};
  std::optional<Bytes> budget{};
  bool has_several_regions = false;

  // What records show.
  bool is_recorded = false;
  bool leaks = false;  // In the memory that ran out.
  bool leaks_nothing = false;
  bool is_mostly_model = false;
  bool begins_phase = false;
  int64_t steps_done = 0;
  size_t savings = 0;

  // What the input lacks.
  bool lacks_dump = false;  // That the allocator could have printed.
  bool knows_use = false;
  bool is_bare_binary_dump = false;
};

JobFacts facts_of(const Diagnosis& failure, bool is_recorded);

enum class Advice : uint8_t {
  // On the host.
  kConfirmKill,
  kMendLeak,
  kShrinkShuffleBuffer,
  kCompileLess,
  kAllowMoreMappings,
  kTurnOffUnifiedMemory,
  kBackUnifiedMemory,
  kShrinkArray,
  kAskSlurmForRam,
  kAddRam,
  kHoldLessData,
  kLookForHostLeak,
  kPinLess,
  kRaisePinnedLimit,
  // On a device that is taken.
  kTurnOffGraphs,
  kFindOtherHolder,
  kLowerFraction,
  kLeaveRoomForDriver,
  kStopPreallocating,
  kShareDevice,
  // On what asked for the memory.
  kShortenSequence,
  kUnpad,
  kFeedInBatches,
  kFreeBeforeBuilding,
  kShrinkLayer,
  kShrinkOptimizer,
  kShortenAttention,
  kShrinkBlocks,
  kSplitLargestBuffer,
  kWorkInPieces,
  kQuestionShape,
  kDonate,
  kShardArguments,
  kReturnLess,
  // On what else was held.
  kDropKeptArrays,
  kGivePhaseOwnBatch,
  kFindLargerInput,
  kFreeEarlierModels,
  kFindWhatPilesUp,
  kFindWhatWasThere,
  kRestartNotebook,
  // On the size of the work.
  kShrinkModel,
  kForecastBatch,
  kBestSaving,
  kNextSaving,
  kShrinkInput,
  kLowerBatch,
  kLowerPredictionBatch,
  kPredictLess,
  kComputeLess,
  kUse16Bits,
  kRecompute,
  // On the size of the pool.
  kQuestionLimit,
  kRaiseCpuPool,
  kRaiseFraction,
  kRaiseUnifiedFraction,
  kUseLargerGpu,
  // On its layout.
  kSteadySizes,
  kUseDriversAllocator,
  kKeepOneRegion,
  kDeleteArrays,
  // On letting memlog say more.
  kGiveFigures,
  kGiveEarlierLines,
  kShowJaxDump,
  kGiveDump,
  kListLiveArrays,
  kRecord,
};

// Ways to one end, of which any may do.
using Alternatives = std::vector<Advice>;

// Up to three, the most promising first.
std::vector<Alternatives> choose_advice(const JobFacts& job);

}  // namespace mlog

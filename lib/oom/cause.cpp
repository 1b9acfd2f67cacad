#include "base/variant.h"
#include "oom/diagnosis.h"
#include "tf/allocators.h"
#include "tf/bfc.h"

namespace mlog {
namespace {

// With less of the limit free than this, the pool is as good as full, however its free bytes lie.
constexpr double kFreeShareOfFullPool = 0.1;
constexpr double kMostlyFree = 0.5;

double share_of_limit(Bytes part, Bytes limit) {
  return static_cast<double>(part) / static_cast<double>(std::max<Bytes>(limit, 1));
}

// People and schedulers kill jobs too, and any job's RSS may rise a little.
bool was_short_of_ram(const Diagnosis& failure) {
  const Shortages& warned = failure.logged->warned;
  if (warned.contains(Shortage::kLargeOnHost) || warned.contains(Shortage::kUnifiedRefused)) return true;
  if (failure.run.peak_rss > 0)
    return failure.run.host_leaked || failure.run.host_shot_up || failure.run.filled_machine();
  return failure.run.leaked > 0 || failure.clues.shuffle_buffer > 0;
}

std::optional<Grounds> host_grounds(const Diagnosis& failure) {
  const LoggedFailure& logged = *failure.logged;
  const AllocatorTraits allocator = allocator_traits(logged.failure.allocator);
  if (logged.error && logged.error->is_kill_for_memory()) return Grounds::kKilledForMemory;
  if (logged.has_error(ErrorKind::kKilled)) {
    return was_short_of_ram(failure) ? Grounds::kKilledWhileGrowing : Grounds::kKilled;
  }
  if (logged.has_error(ErrorKind::kCpuCompiler)) return Grounds::kCpuCompiler;
  if (allocator.pinned_host_memory) return Grounds::kPinnedMemory;
  const bool system_refused = allocator.on_cpu && failure.could_not_grow;
  if (logged.has_error(ErrorKind::kHostAllocation) || allocator.takes_all_of_host || system_refused) {
    return Grounds::kHostRefused;
  }
  const bool is_of_pool = !failure.error().is_doubtful() && failure.verdict != FailureVerdict::kRequestExceedsLimit;
  if (is_of_pool && logged.warned.contains(Shortage::kUnifiedRefused)) return Grounds::kUnifiedMemory;
  return std::nullopt;
}

// The allocator asks the driver only for what its limit allows, and for a tenth less after each refusal.
bool driver_kept_pool_small(const Diagnosis& failure) {
  // By then the pool has lost over a quarter.
  constexpr int64_t kRefusalsOfATakenDevice = 3;
  const auto refused = failure.logged->warned.find(Shortage::kDriverRefused);
  if (refused == failure.logged->warned.end() || failure.exceeds_any_device()) return false;
  const WarningTally& tally = refused->second;
  const Figure request = failure.request.value_or(Figure{});
  const bool backed_off = tally.longest_fall >= kRefusalsOfATakenDevice;
  const Bytes next_try = tally.last.bytes - tally.last.bytes / 10;
  const bool refused_the_request =
      next_try <= request.highest() + kChunkAlignment && request.lowest() <= tally.last.bytes + kChunkAlignment;
  // JAX's `platform` allocator has no pool and no limit, and passes on any request.
  const bool has_pool = failure.failure().request || failure.logged->has_error(ErrorKind::kAllocator) ||
                        failure.framework() == Framework::kTensorFlow;
  return backed_off || (refused_the_request && has_pool);
}

std::optional<Grounds> device_grounds(const Diagnosis& failure) {
  if (failure.logged->has_error(ErrorKind::kDriver)) return Grounds::kDriverError;
  if (failure.logged->has_error(ErrorKind::kDriverGraph)) return Grounds::kGraphOutsidePool;
  if (failure.logged->has_error(ErrorKind::kPoolAbort)) return Grounds::kPoolAborted;
  if (failure.could_not_grow && failure.limit && failure.pool) {
    const double withheld = share_of_limit(failure.limit->bytes - *failure.pool, failure.limit->bytes);
    if (withheld >= kFreeShareOfFullPool) return Grounds::kPoolCouldNotGrow;
  }
  if (failure.verdict == FailureVerdict::kUnknown && !failure.in_use && driver_kept_pool_small(failure)) {
    return Grounds::kPoolCouldNotGrow;
  }
  return std::nullopt;
}

bool exceeds(const std::optional<Figure>& need, const std::optional<Figure>& limit) {
  return need && limit && need->lowest() > limit->highest();
}

std::optional<Grounds> size_grounds(const Diagnosis& failure) {
  if (failure.logged->has_error(ErrorKind::kTpuCompiler)) return Grounds::kProgramOverLimit;
  if (failure.verdict == FailureVerdict::kRequestExceedsLimit) return Grounds::kRequestOverLimit;
  if (exceeds(failure.request, failure.failure().device_total)) return Grounds::kRequestOverLimit;
  if (exceeds(failure.program, failure.limit)) return Grounds::kProgramOverLimit;
  if (failure.exceeds_any_device()) return Grounds::kBeyondAnyDevice;
  if (failure.budget) return Grounds::kProgramOverBudget;
  // Where a dump shows room enough, it was the room's shape that failed.
  const bool may_lack_room = failure.verdict == FailureVerdict::kExhausted || !failure.in_use;
  if (may_lack_room && failure.used_share.value_or(1) < kMostlyFree) return Grounds::kPoolMostlyFree;
  if (failure.run.in_first_step) return Grounds::kFirstStep;
  return std::nullopt;
}

bool is_fragmented(const Diagnosis& failure) {
  if (failure.verdict != FailureVerdict::kFragmented) return false;
  if (failure.logged->error && failure.logged->error->says_fragmented) return true;
  if (failure.used_share) return 1 - *failure.used_share >= kFreeShareOfFullPool;
  // A TPU does not give its limit. This is a tenth of the usual one.
  constexpr Bytes kFreeOnFullTpu = 1536 * kMiB;
  return failure.free.value_or(kFreeOnFullTpu) >= kFreeOnFullTpu;
}

bool leak_took_the_room(const Diagnosis& failure) {
  if (!failure.request) return false;
  Bytes room = failure.free.value_or(0);
  if (failure.verdict == FailureVerdict::kFragmented) room = failure.largest_free.value_or(0);
  return failure.run.leaked > std::max<Bytes>(0, failure.request->bytes - room);
}

bool is_full(const Diagnosis& failure) {
  if (failure.verdict != FailureVerdict::kUnknown || failure.error().free) return true;
  // A request that would have fitted is not the one that failed.
  if (failure.in_use && failure.request && failure.largest_free >= failure.request->highest()) return false;
  if (exceeds(failure.request, failure.failure().device_free)) return true;
  return failure.used_share && 1 - *failure.used_share < kFreeShareOfFullPool;
}

}  // namespace

Grounds find_grounds(const Diagnosis& failure) {
  if (const std::optional<Grounds> grounds = host_grounds(failure)) return *grounds;
  if (failure.logged->has_error(ErrorKind::kUnknownWords)) return Grounds::kUnknownWords;
  if (const std::optional<Grounds> grounds = device_grounds(failure)) return *grounds;
  if (const std::optional<Grounds> grounds = size_grounds(failure)) return *grounds;
  // A large request seldom finds the last of a pool in one piece, whatever has filled it.
  const bool is_mostly_leak = failure.limit && failure.run.leaked > failure.limit->bytes / 2;
  if (is_fragmented(failure) && !is_mostly_leak) return Grounds::kFragmented;
  if (leak_took_the_room(failure)) return Grounds::kLeak;
  // After another `fit`, it may be that one's model which takes the room.
  if (failure.clues.in_first_epoch && failure.clues.earlier_fits == 0) return Grounds::kFirstEpoch;
  if (is_full(failure)) return Grounds::kFull;
  return Grounds::kTooLittleSaid;
}

FailureCause cause_of(Grounds grounds) {
  switch (grounds) {
    case Grounds::kKilledForMemory:
    case Grounds::kKilledWhileGrowing:
    case Grounds::kHostRefused:
    case Grounds::kPinnedMemory:
    case Grounds::kUnifiedMemory:
    case Grounds::kCpuCompiler:
      return FailureCause::kHostMemory;
    case Grounds::kDriverError:
    case Grounds::kGraphOutsidePool:
    case Grounds::kPoolCouldNotGrow:
    case Grounds::kPoolAborted:
      return FailureCause::kDeviceTaken;
    case Grounds::kRequestOverLimit:
    case Grounds::kBeyondAnyDevice:
    case Grounds::kProgramOverLimit:
    case Grounds::kProgramOverBudget:
    case Grounds::kPoolMostlyFree:
    case Grounds::kFirstStep:
    case Grounds::kFirstEpoch:
      return FailureCause::kTooLarge;
    case Grounds::kFragmented:
      return FailureCause::kFragmentation;
    case Grounds::kLeak:
      return FailureCause::kLeak;
    case Grounds::kFull:
      return FailureCause::kFull;
    case Grounds::kTooLittleSaid:
    case Grounds::kKilled:
    case Grounds::kUnknownWords:
      return FailureCause::kUnknown;
  }
  unreachable();
}

}  // namespace mlog

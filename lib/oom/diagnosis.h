// Why did the job run out of memory? failures.cpp adds what the run's records show, diagnosis.cpp settles the figures,
// and cause.cpp picks the grounds that show the cause. The words follow from those grounds, and advice.h
// picks what to do. docs/failures.md gives the rules in words.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "leaks/leaks.h"
#include "model/failure.h"
#include "model/warning.h"
#include "oom/pool.h"
#include "peak/peak.h"
#include "tf/dtype.h"

namespace mlog {

// What the records of a run add to one of its failures.
struct RunAtFailure {
  std::optional<int64_t> step;
  const Steps* steps = nullptr;  // Null if the failure is not in a run with records.
  PhaseIndex phase = kNoPhase;
  bool in_first_step = false;  // Or before it.
  bool ends_in_no_op = false;
  bool begins_phase = false;  // Steps had fitted, and this is the first iteration of another phase.
  int64_t steps_done = 0;
  const Leaks* leaks = nullptr;  // Of the whole run. Null if the failure is not in a run with records.
  // What growing sites held of the memory that ran out, and the largest of them.
  Bytes leaked = 0;
  const LeakSite* leak_site = nullptr;
  std::vector<Buffer> live;  // On that allocator, each at the place where it belongs.
  std::optional<BytesByRole> roles;
  std::vector<Saving> savings;
  JobActivity activity = JobActivity::kUnknown;
  std::optional<int64_t> batch_size;
  // Of a job that was killed.
  bool host_was_climbing = false;
  bool host_leaked = false;   // Enough to count beside its RSS.
  bool host_shot_up = false;  // Most of its RSS came in the one rise that the kill cut short.
  Bytes peak_rss = 0;
  std::optional<Bytes> machine_memory;
  bool is_jax = false;

  // The job's other processes, and other jobs, have their share too.
  bool filled_machine() const { return machine_memory && peak_rss >= *machine_memory / 2; }
};

// Whether the process's RSS was still rising when its samples end.
bool was_climbing_at_end(std::span<const HostSample> samples);

enum class FailureCause : uint8_t { kHostMemory, kDeviceTaken, kTooLarge, kFragmentation, kLeak, kFull, kUnknown };

// What shows the cause. Each belongs to one.
enum class Grounds : uint8_t {
  // The host's memory.
  kKilledForMemory,
  kKilledWhileGrowing,
  kHostRefused,
  kPinnedMemory,
  kUnifiedMemory,
  kCpuCompiler,
  // The device is taken.
  kDriverError,
  kGraphOutsidePool,
  kPoolCouldNotGrow,
  kPoolAborted,
  // Too large.
  kRequestOverLimit,
  kBeyondAnyDevice,
  kProgramOverLimit,
  kProgramOverBudget,
  kPoolMostlyFree,
  kFirstStep,
  kFirstEpoch,
  // One each.
  kFragmented,
  kLeak,
  kFull,
  // Unknown.
  kTooLittleSaid,
  kKilled,
  kUnknownWords,
};

FailureCause cause_of(Grounds grounds);

enum class FailureVerdict : uint8_t { kRequestExceedsLimit, kExhausted, kFragmented, kUnknown };

// What an unknown verdict lacks.
enum class MissingFact : uint8_t {
  kRequest,
  kLimit,
  kInUse,
  kRequestThatFailed,  // The one that is known would have fitted.
  kExactSizes,         // The rounded ones are too close to call.
};

// What the user knows and the dump does not.
struct GivenFigures {
  std::optional<Bytes> request;
  std::optional<Bytes> limit;
};

// It points into itself and into its session, so it is moved and never copied.
struct Diagnosis {
  const LoggedFailure* logged = nullptr;
  RunAtFailure run;
  JobClues clues;      // With what the op, the program and the records add.
  std::string source;  // In a recording, as its other lines are named.
  Grounds grounds = Grounds::kTooLittleSaid;
  FailureVerdict verdict = FailureVerdict::kUnknown;
  std::vector<MissingFact> missing;
  std::optional<Figure> request;
  std::optional<Figure> limit;
  std::optional<Figure> in_use;
  std::optional<Bytes> free;  // The limit less the bytes in use.
  std::optional<Bytes> pool;
  std::optional<Bytes> pool_free;
  std::optional<Bytes> largest_free;
  std::optional<double> fragmentation;
  std::optional<Figure> padding;
  std::optional<double> used_share;  // Of the limit; or, as an upper bound from the usage bar, of the pool.
  std::optional<Figure> program;     // All that a compiled program needs.
  Bytes shared_results = 0;          // The part of its results that lies in its arguments' memory.
  std::optional<Bytes> budget;       // XLA's, where it had warned that the program is over it.
  bool could_not_grow = false;       // The limit left room for a new region, so the device refused one.
  PoolLayout layout;
  FreeChunks free_in_bins;              // Only where nothing else shows what was free.
  std::vector<SizeClass> size_classes;  // Largest total first.
  std::vector<ChunkOwner> holders;      // By kernel, largest first.
  std::vector<ChunkOwner> in_the_way;   // Single buffers.
  Warnings warnings;

  const Failure& failure() const { return logged->failure; }
  // An empty one, if none was raised.
  const RaisedError& error() const;
  FailureCause cause() const { return cause_of(grounds); }
  // Whether it was the host's memory that ran out, if any did.
  bool is_of_host() const { return cause() == FailureCause::kHostMemory || error().is_kill(); }
  // Whether the log leaves open what took the memory.
  bool is_cause_open() const { return cause() == FailureCause::kUnknown || cause() == FailureCause::kFull; }
  // Whether the allocator has printed any of its state.
  bool has_dump() const;
  // Whether a dump with chunks could have come with it.
  bool may_be_of_bfc() const;
  // As the allocator or the error names it.
  const std::string& op() const;
  Framework framework() const;
  std::optional<TensorGuess> tensor_guess() const;
  // Whether the program that failed is too small to be what fills a device.
  bool is_program_small() const;
  // Whether the request is too small to be what is wrong.
  bool is_request_small() const;
  // Whether the request or the program is too large whatever the device, and the log shows no room that is larger.
  bool exceeds_any_device() const;
  // The listed buffer whose padding is a large part of the program, if there is one.
  const ListedBuffer* mostly_padding() const;
};

// The largest accelerators have this much.
constexpr Bytes kLargestDevice = Bytes{288} * 1024 * kMiB;

// The diagnosis must have all else settled.
Grounds find_grounds(const Diagnosis& failure);
// Unless the chunks are all there.
std::optional<Warning> missing_chunks(const Diagnosis& failure);

// The result points into `logged`.
Diagnosis diagnose(const LoggedFailure& logged, RunAtFailure run, const Names& names, const GivenFigures& given);

// Of all runs in the log, unless one was picked.
const std::vector<Diagnosis>& failures_of(const Session& session);

// The same, with what the user knows.
std::vector<Diagnosis> diagnose_with(const Session& session, const GivenFigures& given);

}  // namespace mlog

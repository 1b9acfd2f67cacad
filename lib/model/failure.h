// What a log says about running out of memory: the allocator's dump, the job's error, and the warnings before them.
// memlog.proto explains each field.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "model/buffer.h"
#include "model/ids.h"

namespace mlog {

// The truth is within `tolerance` of `bytes`.
struct Figure {
  Bytes bytes = 0;
  Bytes tolerance = 0;

  Bytes lowest() const { return bytes - tolerance; }
  Bytes highest() const { return bytes + tolerance; }
  bool admits(Bytes exact) const { return exact >= lowest() && exact <= highest(); }
};

enum class Framework : uint8_t { kUnknown, kTensorFlow, kJax };

// The figures that a failure is judged and explained by.
enum class FailureFigure : uint8_t { kRequest, kLimit, kInUse, kPadding, kProgram };

// A later one overrules an earlier: a job that trains may predict between its steps, and a step may call a function
// that is named `predict`.
enum class JobActivity : uint8_t { kUnknown, kTraining, kPredicting, kTrainingStep };

// What a job has set already.
struct MemorySettings {
  std::optional<double> fraction{};
  bool uses_new_fraction_name = false;
  bool grows_pool = false;
  bool unifies_memory = false;
  bool replaces_allocator = false;
  bool turns_graphs_off = false;
};

// What the lines around a failure show of the job.
struct JobClues {
  JobActivity activity = JobActivity::kUnknown;
  MemorySettings settings{};
  int64_t epochs_done = 0;
  int64_t earlier_fits = 0;
  int64_t input_length = 0;
  int64_t shuffle_buffer = 0;
  bool in_first_epoch = false;
  bool in_notebook = false;
  bool on_rocm = false;
};

struct Chunk {
  uint64_t address = 0;
  Bytes size = 0;
  Bytes requested_size = 0;
  int32_t bin = 0;
  bool in_use = false;
  std::string op_name{};
  uint64_t freed_at_count = 0;
  uint64_t action_count = 0;
  int64_t step_id = 0;
};

struct Bin {
  int32_t number = 0;
  Bytes bytes_in_use = 0;
  Bytes bytes = 0;
  int64_t chunks_in_use = 0;
  int64_t chunks = 0;
};

struct SizeClass {
  Bytes chunk_bytes = 0;
  int64_t chunks = 0;
};

struct SizeSample {
  uint64_t action_count = 0;
  Bytes bytes = 0;
};

// The allocator's state at that moment.
struct Failure {
  std::string allocator;
  std::string op_name;
  std::string process;
  std::optional<Figure> request;
  std::optional<Figure> limit;
  std::optional<Figure> in_use;
  std::optional<Figure> peak;
  std::optional<Figure> pool;
  std::optional<Figure> requested_in_use;
  std::optional<Figure> largest_usable;
  std::optional<Figure> device_free;
  std::optional<Figure> device_total;
  std::string usage_bar;
  Framework framework = Framework::kUnknown;
  int64_t allocation_count = 0;
  Bytes largest_allocation = 0;
  std::vector<Chunk> chunks;
  std::vector<uint64_t> region_starts;
  std::vector<Bin> bins;
  std::vector<SizeClass> size_classes;
  std::vector<SizeSample> history;
  bool from_text = false;
  bool is_async = false;
  JobClues clues;
  int64_t line = 0;
};

// The error with which a job tells that it ran out of memory. memlog.proto's FailedTensor explains each field.

enum class ErrorKind : uint8_t {
  kKernel,
  kCopy,
  kXla,
  kTpuCompiler,
  kTpuBuffer,
  kDriver,
  kHostAllocation,
  kKernelKill,
  kSlurmKill,
  kLimitKill,
  kKilled,
  kUnknownWords,
  kAllocator,
  kDriverGraph,
  kCpuCompiler,
  kPoolAbort,
};

// One of the largest buffers, as the error lists them.
struct ListedBuffer {
  std::string name{};
  std::string source{};
  Bytes bytes = 0;
  Bytes padding = 0;
  Dtype dtype{};
  std::optional<std::vector<int64_t>> shape{};
  int64_t count = 1;
};

// What a compiled program needs to run once.
struct ProgramSizes {
  std::optional<Figure> total;
  std::optional<Figure> arguments;
  std::optional<Figure> results;
  std::optional<Figure> temporaries;
  std::optional<Figure> constants;
  std::optional<Figure> shared;
};

struct RaisedError {
  ErrorKind kind = ErrorKind::kKernel;
  Framework framework = Framework::kUnknown;
  std::string allocator{};
  std::string process{};
  std::string op{};
  std::string program{};
  std::string source{};
  std::string quote{};
  std::optional<std::vector<int64_t>> shape{};
  Dtype dtype{};
  std::optional<Figure> request{};
  std::optional<Figure> limit{};
  std::optional<Figure> in_use{};
  std::optional<Figure> free{};
  std::optional<Figure> largest_free{};
  bool says_fragmented = false;
  ProgramSizes needs{};
  std::vector<ListedBuffer> buffers{};
  JobClues clues{};
  bool follows_output = false;
  int64_t line = 0;

  bool is_kill_for_memory() const {
    return kind == ErrorKind::kKernelKill || kind == ErrorKind::kSlurmKill || kind == ErrorKind::kLimitKill;
  }
  bool is_kill() const { return is_kill_for_memory() || kind == ErrorKind::kKilled; }
  // A job may print these and go on, or print them in the wake of a failure that says more.
  bool is_doubtful() const { return kind == ErrorKind::kUnknownWords || kind == ErrorKind::kKilled || is_drivers(); }
  bool is_drivers() const { return kind == ErrorKind::kDriver || kind == ErrorKind::kDriverGraph; }
  bool is_on_tpu() const { return kind == ErrorKind::kTpuCompiler || kind == ErrorKind::kTpuBuffer; }
};

// A job was short of memory, and could go on. memlog.proto's HarmlessWarning explains each field.

enum class Shortage : uint8_t {
  kScratchRefused,
  kDriverRefused,
  kPinnedRefused,
  kUnifiedRefused,
  kLargeOnHost,
  kOverBudget,
  kDiskFull,
  kOtherResource,
};

// The others only share its status, "resource exhausted".
constexpr bool is_of_memory(Shortage kind) { return kind != Shortage::kDiskFull && kind != Shortage::kOtherResource; }

struct MemoryWarning {
  Shortage kind = Shortage::kScratchRefused;
  std::string allocator{};
  std::string process{};
  Bytes bytes = 0;
  Bytes tolerance = 0;
  Bytes budget = 0;
  bool restates = false;
  int64_t line = 0;
};

// The warnings of one kind.
struct WarningTally {
  int64_t count = 0;
  Bytes largest = 0;
  MemoryWarning last{};
  Bytes smallest = 0;
  // How many in a row were each smaller than the one before: up to the last, and at most.
  int64_t last_fall = 0;
  int64_t longest_fall = 0;
};

using Shortages = std::map<Shortage, WarningTally>;

// A failure, with its error, what the log had said before, and its place in the replay.
struct LoggedFailure {
  Failure failure;
  std::optional<RaisedError> error{};
  Shortages warned{};                     // By its own process.
  std::optional<Bytes> limit_at_start{};  // What the job said that it may take of this device.
  int64_t number = 1;                     // In the log, from 1.
  int64_t run = 1;
  SpanIndex span = 0;
  Time time = 0;
  std::vector<Buffer> live{};  // On that allocator, at that moment.

  bool has_error(ErrorKind kind) const { return error && error->kind == kind; }
};

}  // namespace mlog

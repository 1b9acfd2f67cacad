// A finished run, or a snapshot of one: what the replay hands to the questions.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "model/account.h"
#include "model/buffer.h"
#include "model/failure.h"
#include "model/names.h"
#include "model/notice.h"
#include "model/record.h"
#include "model/steps.h"
#include "model/warning.h"

namespace mlog {

struct HostSample {
  Time time = 0;
  Bytes own = 0;                       // The RSS, less mapped files.
  Bytes in_pools = 0;                  // The part of that which TensorFlow's allocators are taken to hold.
  uint32_t new_sizes = 0;              // 1 if since the sample before, a buffer had a size that none had had.
  uint32_t count = 1;                  // In a folded recording it stands for several, and has their `new_sizes`.
  Bytes shared = 0;                    // The part that is shared memory.
  std::optional<Bytes> malloc_free{};  // It is read only now and then.
  Bytes in_threads_arenas = 0;         // With that.

  Bytes outside_pools() const { return own - in_pools; }
};

// What the RSS gained after the agent's last sample, in a process that was killed before it had levelled off.
struct LastRise {
  Bytes bytes = 0;
  Bytes outside_pools = 0;
  std::optional<std::string> op_source{};  // Absent if no op was running.

  bool is_of_tensors() const { return outside_pools <= bytes / 2; }
};

// A container that has gained memory between two walks.
struct HeapHolder {
  std::string path;
  bool in_library = false;
  Bytes bytes = 0;
  Bytes gain = 0;
  std::optional<double> share_filled{};  // If it has a bound.
  std::string source{};                  // That adds to it.
  std::string graph_source{};            // That made its graphs.
  std::string function{};                // One of those.
  std::string trimmed_at{};
};

// What the calls of an op, or else a line, have left behind in malloc between two walks.
struct Leftover {
  std::string source;
  std::string op;
  Bytes bytes = 0;
  bool is_kernel = false;
  bool is_by_keras = false;
};

// A walk of all Python's objects. The gains are since the one before, and may be negative.
struct HeapWalk {
  HostSample sample;
  Bytes reachable_gain = 0;
  Bytes garbage_gain = 0;
  Bytes agents_gain = 0;
  Bytes mapped_shared = 0;
  std::string garbage_source{};
  std::vector<HeapHolder> holders{};  // Largest gain first.
  std::vector<Leftover> leftovers{};
};

struct HeldBuffer {
  Time born = 0;
  SiteIndex site = 0;
  Bytes bytes = 0;
};

// What one variable held in one scan.
struct Holding {
  std::string path;
  std::vector<HeldBuffer> buffers{};
  double tensors_for_each = 1;  // `buffers` are a sample.
  Bytes array_bytes = 0;
  Bytes untouched_bytes = 0;  // The part of the arrays that takes no RAM yet.
  int64_t tensors = 0;
  int64_t models = 0;
  std::optional<double> share_filled{};  // Of a container that has a bound.
};

// A dataset's cache in memory, or its shuffle buffer.
struct DatasetBuffer {
  std::string source;
  std::optional<int64_t> elements;  // The most that it holds.
  std::vector<Bytes> tensor_bytes;  // For each tensor of an element; 0 if its size varies.
  bool is_cache = false;
};

struct HolderScan {
  uint32_t number = 0;
  Time time = 0;
  std::vector<Holding> holdings{};
};

// Why JAX has compiled a function again.
struct CallChange {
  enum class Kind : uint8_t { kUnknown, kShape, kStaticArgument, kStructure, kNewFunction };
  Kind kind = Kind::kUnknown;
  std::string argument{};
  std::string before{};  // Its type and shape.
  std::string after{};
};

// Something that a program should make once, with the times at which it made one.
struct Remade {
  std::string name;  // Of a function; a model has none.
  std::string source;
  std::vector<SpanIndex> spans{};
  std::optional<CallChange> change{};  // The latest, if JAX compiles it.
};

struct JobVariable {
  std::string name;
  Bytes bytes = 0;
  bool of_optimizer = false;
  PlaceId place{};
  TimeWindow life{};
};

// The first batch that was seen since a span began.
struct SeenBatch {
  SpanIndex span = 0;
  int64_t size = 0;
};

// What a replay keeps of the agent's facts, beyond the steps and each buffer's place.
struct AgentReport {
  bool has_agent = false;  // Any fact shows it, since the first may be in a damaged part of the log.
  Framework framework = Framework::kTensorFlow;  // Of a job with both, the one that runs the model.
  bool is_snapshot = false;
  std::optional<uint32_t> pid;
  std::optional<Bytes> machine_memory;
  Time exit_time = kNever;  // When the program's own code was over. Python frees its variables after that.
  std::set<std::string> hooks_off;
  Bytes python_data = 0;  // The largest array that each line has made a tensor of, in all.
  Bytes peak_rss = 0;
  std::vector<HostSample> host_samples;
  std::optional<LastRise> last_rise;
  std::vector<HeapWalk> walks;
  std::vector<HolderScan> scans;
  std::vector<Remade> traced_functions;
  std::vector<Remade> models;
  std::vector<JobVariable> variables;  // Oldest first.
  std::vector<SeenBatch> batches;
  std::vector<DatasetBuffer> dataset_buffers;
  std::set<std::pair<KernelId, PlaceId>> made_by_datasets;
  // The results of JAX's calls that an argument could be donated for, with its name.
  std::map<std::pair<KernelId, PlaceId>, std::set<std::string>> donations;
  std::set<AllocatorId> computed_allocators;
  std::set<std::string> programs_from_cache;  // That have a block of temporaries.

  bool is_jax() const { return framework == Framework::kJax; }
};

// What a replay keeps of one run: enough for every report, and in proportion to buffers, kernels and steps.

struct Run {
  std::shared_ptr<Names> names;
  ReadResult input;
  int64_t number = 1;
  int64_t run_count = 1;
  bool is_picked = false;  // The user asked for this one of several runs.
  int64_t process = 1;
  int64_t process_count = 1;
  std::optional<Capture> capture;
  std::optional<ProcessEnd> process_end;  // Unless this process is the recorded command itself.

  Accounts accounts;
  Lifetimes lifetimes;
  Steps steps;
  AgentReport agent;

  std::vector<LoggedFailure> failures;  // Of all runs in the log.
  std::optional<LoggedFailure> kill;  // The recorded job got SIGKILL. Only an analysis can say that it was for memory.
  Shortages shortages;
  Warnings warnings;

  // As a shell gives it. Nothing if `record` did not see it.
  std::optional<int> exit_status() const {
    if (process_end) return process_end->exit_code;
    if (!capture || !capture->end) return std::nullopt;
    return capture->end->shell_status();
  }
  // By --stop-after.
  bool was_stopped() const { return capture && capture->end.value_or(CaptureEnd{}).stopped_after_steps > 0; }
  bool truncated() const { return has_warning(warnings, Anomaly::kTruncated); }
};

}  // namespace mlog

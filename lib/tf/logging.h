// How TensorFlow's memory logging is switched on, and how its lines are known.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/sizes.h"
#include "tf/device.h"

namespace mlog {

constexpr std::string_view kRecordMarker = "__LOG_MEMORY__ ";
constexpr std::string_view kRecordStart = "__LOG_MEMORY__ MemoryLog";

using Environment = std::map<std::string, std::string>;

// What the user asked for.
struct LoggingOptions {
  std::optional<bool> records{};  // Absent: wherever they are safe, or all that there is.
  bool trace = true;
  bool cpu_bfc = false;  // Also beside a GPU.
};

struct LoggingPlan {
  std::map<std::string, int> modules;  // For TF_CPP_VMODULE.
  bool cpu_bfc = false;
};

LoggingPlan plan_logging(const LoggingOptions& options, Device device);
// A limit for the CPU's pool that fails no job which would run without the pool.
Bytes cpu_pool_limit_for(Bytes machine_memory);
// The user's environment, with the logging switched on.
Environment with_memory_logging(Environment environment, const LoggingPlan& plan, Bytes machine_memory);

bool has_memory_logging(const Environment& environment);
// The limit that the environment sets for the CPU's BFC allocator.
std::optional<Bytes> cpu_bfc_limit(const Environment& environment);
// Whether the user has the thread ids on, which recording adds to every message.
bool logs_thread_ids(const Environment& environment);
// The TF_CPP_MIN_LOG_LEVEL that the user asked for, and that recording has to override.
int quiet_level(const Environment& environment);
// Whether a line is one that some message of TensorFlow's goes on with, without a prefix of its own.
bool continues_a_message(std::string_view line);
// Whether text tells of the abort that the memory records can cause on a GPU. Their second record of a scratch
// buffer's free asks the allocator about a chunk that is gone.
bool is_abort_by_records(std::string_view line);

}  // namespace mlog

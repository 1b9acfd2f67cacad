// How TensorFlow's memory logging is switched on, and how its lines are known.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/sizes.h"

namespace mlog {

constexpr std::string_view kRecordMarker = "__LOG_MEMORY__ ";
constexpr std::string_view kRecordStart = "__LOG_MEMORY__ MemoryLog";
// The logger names the source file of each message.
constexpr std::string_view kRecordSourceFile = "log_memory.cc";
constexpr std::string_view kBfcSourceFile = "bfc_allocator.cc";

// The letter in each message's prefix, mildest first.
constexpr std::string_view kSeverityLetters = "IWEF";

using Environment = std::map<std::string, std::string>;

struct LoggingOptions {
  bool records = true;
  bool trace = true;
  bool cpu_bfc = false;
};

// The user's environment, with the logging switched on.
Environment with_memory_logging(Environment environment, const LoggingOptions& options);

// The limit that the environment sets for the CPU's BFC allocator.
std::optional<Bytes> cpu_bfc_limit(const Environment& environment);
// Whether the user has the thread ids on, which recording adds to every message.
bool logs_thread_ids(const Environment& environment);
// The TF_CPP_MIN_LOG_LEVEL that the user asked for, and that recording has to override.
int quiet_level(const Environment& environment);
// Whether that level hides a message of this severity: I, W, E or F.
bool is_hidden_at(int quiet_level, char severity);
// Whether a line is one that some message of TensorFlow's goes on with, without a prefix of its own.
bool continues_a_message(std::string_view line);
// Whether a line tells of the abort that the memory records can cause on a GPU. Their second record of a scratch
// buffer's free asks the allocator about a chunk that is gone.
bool is_abort_by_records(std::string_view line);

}  // namespace mlog

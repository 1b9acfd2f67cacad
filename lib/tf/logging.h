// How TensorFlow's memory logging is switched on, and how its lines are known.
#pragma once

#include <map>
#include <string>
#include <string_view>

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
  bool trace = true;
  bool cpu_bfc = false;
};

// The user's environment, with the logging switched on.
Environment with_memory_logging(Environment environment, const LoggingOptions& options);

// The TF_CPP_MIN_LOG_LEVEL that the user asked for, and that recording has to override.
int quiet_level(const Environment& environment);
// Whether that level hides a message of this severity: I, W, E or F.
bool is_hidden_at(int quiet_level, char severity);

}  // namespace mlog

#pragma once

#include <map>
#include <string>

namespace mlog {

using Environment = std::map<std::string, std::string>;

struct LoggingOptions {
  bool trace = true;
  bool cpu_bfc = false;
};

Environment current_environment();

// The user's environment, with TensorFlow's memory logging switched on.
Environment with_memory_logging(Environment environment, const LoggingOptions& options);

// The TF_CPP_MIN_LOG_LEVEL that the user asked for, and that recording has to override.
int quiet_level(const Environment& environment);

}  // namespace mlog

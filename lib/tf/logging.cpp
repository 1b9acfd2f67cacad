#include "tf/logging.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/pattern.h"
#include "base/text.h"

namespace mlog {
namespace {

// A module is named once: TensorFlow obeys its last entry, and absl its first.
std::string with_module(std::string_view modules, std::string_view module, int level) {
  std::vector<std::string> entries;
  while (!modules.empty()) {
    const std::string_view entry = trim(take_until(modules, ','));
    std::string_view own_level = entry;
    if (take_until(own_level, '=') == module) {
      level = std::max(level, parse_integer<int>(own_level).value_or(0));
    } else if (!entry.empty()) {
      entries.emplace_back(entry);
    }
  }
  entries.push_back(fmt::format("{}={}", module, level));
  return fmt::format("{}", fmt::join(entries, ","));
}

}  // namespace

Environment with_memory_logging(Environment environment, const LoggingOptions& options) {
  std::string& modules = environment["TF_CPP_VMODULE"];
  if (options.records) modules = with_module(modules, "log_memory", 2);
  if (options.trace) modules = with_module(modules, "bfc_allocator", 3);
  if (options.cpu_bfc) environment["TF_CPU_ALLOCATOR_USE_BFC"] = "true";
  environment["TF_CPP_MIN_LOG_LEVEL"] = "0";
  environment["TF_CPP_LOG_THREAD_ID"] = "1";
  environment.erase("TF_CPP_VLOG_FILENAME");  // It would take the records away from stderr.
  return environment;
}

std::optional<Bytes> cpu_bfc_limit(const Environment& environment) {
  const auto setting = environment.find("TF_CPU_BFC_MEM_LIMIT_IN_MB");
  if (setting == environment.end()) return std::nullopt;
  const std::optional<uint32_t> mebibytes = parse_integer<uint32_t>(setting->second);
  if (!mebibytes) return std::nullopt;
  return *mebibytes * kMiB;
}

bool logs_thread_ids(const Environment& environment) {
  const auto setting = environment.find("TF_CPP_LOG_THREAD_ID");
  return setting != environment.end() && parse_integer<int>(setting->second).value_or(0) != 0;
}

int quiet_level(const Environment& environment) {
  const auto level = environment.find("TF_CPP_MIN_LOG_LEVEL");
  if (level == environment.end()) return 0;
  return parse_integer<int>(level->second).value_or(0);
}

bool is_hidden_at(int quiet_level, char severity) {
  return static_cast<int>(kSeverityLetters.find(severity)) < quiet_level;
}

bool continues_a_message(std::string_view line) {
  static const Pattern continuation(
      R"(^(\t \[\[|To enable (the following instructions|them in other operations)|Skipping registering GPU devices)"
      R"(|Your kernel may have been built without NUMA|pciBusID: |coreClock: |totalMemory: |name: .* major: ))");
  return continuation.found_in(line);
}

bool is_abort_by_records(std::string_view line) { return contains(line, "Check failed: h != kInvalidChunkHandle"); }

}  // namespace mlog

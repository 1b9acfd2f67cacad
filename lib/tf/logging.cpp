#include "tf/logging.h"

#include <fmt/format.h>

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
  return joined(entries, ",");
}

std::optional<std::string_view> value_in(const Environment& environment, const std::string& name) {
  const auto found = environment.find(name);
  if (found == environment.end()) return std::nullopt;
  return found->second;
}

}  // namespace

LoggingPlan plan_logging(const LoggingOptions& options, Device device) {
  const bool records = options.records.value_or(device != Device::kGpu || !options.trace);
  // The CPU's own allocator has no trace, and with the records on it keeps a note of every allocation for good.
  LoggingPlan plan{.modules = {}, .cpu_bfc = options.cpu_bfc || (options.trace && device == Device::kCpu)};
  if (records) plan.modules["log_memory"] = 2;
  if (options.trace) plan.modules["bfc_allocator"] = 3;
  if (options.trace && !records) plan.modules["executor"] = 1;
  return plan;
}

Bytes cpu_pool_limit_for(Bytes machine_memory) {
  // Regions double and are never given back, so a pool can be several times what is in use. The rest is never touched.
  constexpr Bytes kPoolForEachByte = 4;
  constexpr Bytes kTensorFlowsDefault = Bytes{64} << 30;
  return std::max(kTensorFlowsDefault, kPoolForEachByte * machine_memory);
}

Environment with_memory_logging(Environment environment, const LoggingPlan& plan, Bytes machine_memory) {
  std::string& modules = environment["TF_CPP_VMODULE"];
  for (const auto& [module, level] : plan.modules) modules = with_module(modules, module, level);
  if (plan.cpu_bfc) {
    environment["TF_CPU_ALLOCATOR_USE_BFC"] = "true";
    environment.emplace("TF_CPU_BFC_MEM_LIMIT_IN_MB", std::to_string(cpu_pool_limit_for(machine_memory) / kMiB));
  }
  if (quiet_level(environment) != 0) environment["TF_CPP_MIN_LOG_LEVEL"] = "0";
  environment["TF_CPP_LOG_THREAD_ID"] = "1";
  environment.erase("TF_CPP_VLOG_FILENAME");  // It would take the records away from stderr.
  return environment;
}

bool has_memory_logging(const Environment& environment) {
  const std::string_view modules = value_in(environment, "TF_CPP_VMODULE").value_or("");
  return quiet_level(environment) == 0 && (contains(modules, "log_memory=") || contains(modules, "bfc_allocator="));
}

std::optional<Bytes> cpu_bfc_limit(const Environment& environment) {
  const auto mebibytes = parse_integer<uint32_t>(value_in(environment, "TF_CPU_BFC_MEM_LIMIT_IN_MB").value_or(""));
  if (!mebibytes) return std::nullopt;
  return *mebibytes * kMiB;
}

bool logs_thread_ids(const Environment& environment) {
  return parse_integer<int>(value_in(environment, "TF_CPP_LOG_THREAD_ID").value_or("")).value_or(0) != 0;
}

int quiet_level(const Environment& environment) {
  return parse_integer<int>(value_in(environment, "TF_CPP_MIN_LOG_LEVEL").value_or("")).value_or(0);
}

bool continues_a_message(std::string_view line) {
  static const Pattern continuation(
      R"(^(\t \[\[|To enable (the following instructions|them in other operations)|Skipping registering GPU devices)"
      R"(|Your kernel may have been built without NUMA|pciBusID: |coreClock: |totalMemory: |name: .* major: ))");
  return continuation.found_in(line);
}

bool is_abort_by_records(std::string_view line) { return contains(line, "Check failed: h != kInvalidChunkHandle"); }

}  // namespace mlog

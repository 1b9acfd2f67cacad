#include "support/log_builder.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/decoding.h"
#include "io/input.h"
#include "support/exercise.h"

namespace mlog {

LogBuilder& LogBuilder::on(std::string allocator) {
  allocator_ = std::move(allocator);
  return *this;
}

LogBuilder& LogBuilder::in_step(int64_t id) {
  step_ = id;
  return *this;
}

LogBuilder& LogBuilder::step(int64_t id) {
  return id >= 0 ? in_step(id).record("Step", fmt::format("step_id: {}", id)) : in_step(id);
}

LogBuilder& LogBuilder::allocate(std::string_view kernel, int64_t id, Bytes bytes, uint64_t address) {
  return tensor("TensorAllocation", kernel, id, bytes, address);
}

LogBuilder& LogBuilder::output(std::string_view kernel, int64_t id, Bytes bytes, uint64_t address) {
  return tensor("TensorOutput", kernel, id, bytes, address);
}

LogBuilder& LogBuilder::free(int64_t id) {
  return record("TensorDeallocation", fmt::format(R"(allocation_id: {} allocator_name: "{}")", id, allocator_));
}

LogBuilder& LogBuilder::raw_allocate(std::string_view operation, int64_t id, Bytes bytes) {
  return record("RawAllocation",
                fmt::format(R"(step_id: {} operation: "{}" num_bytes: {} allocation_id: {} allocator_name: "{}")",
                            step_, operation, bytes, id, allocator_));
}

LogBuilder& LogBuilder::raw_free(std::string_view operation, int64_t id, bool deferred) {
  return record("RawDeallocation",
                fmt::format(R"(step_id: {} operation: "{}" allocation_id: {} allocator_name: "{}" deferred: {})", step_,
                            operation, id, allocator_, deferred));
}

LogBuilder& LogBuilder::bfc(std::string_view message) {
  return line(fmt::format("{} tensorflow/core/common_runtime/bfc_allocator.cc:1] {}", logger(), message));
}

LogBuilder& LogBuilder::line(std::string_view text) {
  text_.append(text).append("\n");
  return *this;
}

LogBuilder& LogBuilder::fact(std::string_view text) {
  return line(fmt::format("__MEMLOG_RECORD__ thread: {} {}", thread_, text));
}

LogBuilder& LogBuilder::in_thread(int id) {
  thread_ = id;
  return *this;
}

std::string LogBuilder::logger() const {
  if (thread_ == 0) return "I";
  return fmt::format("I {:7}", thread_);
}

Run LogBuilder::replay(const ReplayOptions& options) const { return replay_bytes(text_, options); }

LogBuilder& LogBuilder::record(std::string_view type, const std::string& fields) {
  return line(fmt::format("{} log_memory.cc:34] __LOG_MEMORY__ MemoryLog{} {{ {} }}", logger(), type, fields));
}

LogBuilder& LogBuilder::tensor(std::string_view type, std::string_view kernel, int64_t id, Bytes bytes,
                               uint64_t address) {
  return record(
      type, fmt::format(
                R"(step_id: {} kernel_name: "{}" tensor {{ dtype: DT_UINT8 shape {{ dim {{ size: {} }} }} )"
                R"(allocation_description {{ requested_bytes: {} allocator_name: "{}" allocation_id: {} ptr: {} }} }})",
                step_, kernel, bytes, bytes, allocator_, id, address));
}

std::string first_bytes_of(const std::string& name, size_t size) {
  const Input input(MEMLOG_TESTDATA "/" + name);
  return std::string(decode(input.open())->peek(size));
}

const Account& top_account(const Run& run) { return run.accounts[run.accounts.reported.at(0)]; }

Bytes peak_bytes(const Run& run) { return top_account(run).peak.bytes; }

Leaks all_leaks(const Run& run) { return find_leaks(run); }

int64_t warned(const Run& run, Anomaly anomaly) {
  const auto found = std::ranges::find(run.warnings, anomaly, &Warning::anomaly);
  return found == run.warnings.end() ? 0 : found->count;
}

}  // namespace mlog

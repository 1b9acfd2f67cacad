// Which of TensorFlow's messages are there only because recording has switched them on.
// The tap uses this inside the job, so it needs no library.
#pragma once

#include <chrono>
#include <string_view>

namespace mlog {

constexpr std::string_view kRecordSourceFile = "log_memory.cc";
constexpr std::string_view kBfcSourceFile = "bfc_allocator.cc";
constexpr std::string_view kExecutorSourceFile = "executor.cc";
// The executor's line for each kernel that it starts begins so.
constexpr std::string_view kKernelLineStart = "Process node: ";
// The last of these in that line ends the kernel's attributes, and begins its inputs.
constexpr std::string_view kKernelInputsStart = "](";
// absl prints this before its first message.
constexpr std::string_view kAbslNotice = "WARNING: All log messages before absl::InitializeLog()";

// The allocator waits ten seconds before it gives up a request that matters, and not at all for any other.
constexpr std::chrono::seconds kWaitOfRealFailure{9};

// The letter in each message's prefix, mildest first.
constexpr std::string_view kSeverityLetters = "IWEF";

// Whether a TF_CPP_MIN_LOG_LEVEL hides a message of this severity.
constexpr bool is_hidden_at(int quiet_level, char severity) {
  return static_cast<int>(kSeverityLetters.find(severity)) < quiet_level;
}

// A set of these is their sum. The agent has the same numbers.
enum LogTopic : unsigned { kOtherTopic = 0, kRecordsTopic = 1, kTraceTopic = 2, kKernelsTopic = 4, kXlaDumpTopic = 8 };

// `file` is the source file in the message's prefix, without its folder. The lines of a dump count as the trace here.
constexpr LogTopic topic_of(std::string_view file, char severity, std::string_view text) {
  const auto says = [text](std::string_view words) { return text.find(words) != std::string_view::npos; };
  if (severity == 'F') return kOtherTopic;
  if (file == kRecordSourceFile) return kRecordsTopic;
  if (severity == 'I' && file.starts_with("bfc_allocator.")) return kTraceTopic;
  if (severity == 'I' && file == kExecutorSourceFile) {
    // TensorFlow 2.12 and 2.13 always print this one.
    return text.starts_with(kKernelLineStart) || !says("(DEBUG INFO)") ? kKernelsTopic : kOtherTopic;
  }
  // An executor that logs its kernels also prints its whole state at each error, and so at a dataset's end.
  if (file == kExecutorSourceFile && says(" Compute status: ")) return kKernelsTopic;
  if (file.ends_with("propagator_state.cc") || file == "propagator_debug_utils.cc") return kKernelsTopic;
  if (file == "dump.cc" || says("HloModule dump enabled")) return kXlaDumpTopic;
  return kOtherTopic;
}

}  // namespace mlog

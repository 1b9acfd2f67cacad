// A straggler is a process that still has the job's standard error after the command itself has ended.
#pragma once

#include <chrono>
#include <cstdint>

namespace mlog {

// How near a process has come to being a worker.
enum class ProcessStage : uint8_t { kUnknown, kRunsPython, kImportsTensorFlow, kShowsMemory };

// Whether to go on recording for its sake. `quiet` is the time since the command ended, or anything was recorded.
bool is_worth_waiting_for(ProcessStage straggler, std::chrono::steady_clock::duration quiet);

}  // namespace mlog

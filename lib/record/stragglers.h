// A straggler is a process of the job that is still running after the command itself has ended.
#pragma once

#include <chrono>
#include <cstdint>

namespace mlog {

// How near a process has come to being a worker.
enum class ProcessStage : uint8_t { kUnknown, kRunsPython, kImportsTensorFlow, kShowsMemory };
// How far it has gone to get away from the command.
enum class Attachment : uint8_t { kSharesOutput, kSharesSession, kDaemon };

struct Straggler {
  ProcessStage stage;
  Attachment attachment;
};

struct TimeWaited {
  std::chrono::steady_clock::duration in_all;
  std::chrono::steady_clock::duration since_recorded;  // At most as long.
};

// Whether to go on recording for its sake.
bool is_worth_waiting_for(Straggler straggler, TimeWaited waited);

}  // namespace mlog

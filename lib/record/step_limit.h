// `record --stop-after`. It has no idea of its own of what a step is: it replays what it admits, and asks that replay.
// So the steps that it counts are those that memlog reports for the recording.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>

#include "model/notice.h"

namespace mlog {

struct StepsDone {
  int64_t count = 0;
  std::string loop_source{};  // Empty unless the agent found the steps.
};

// Ends a recording where each process's step after the last wanted one begins.
class StepLimit {
 public:
  // `by_markers`: the user has said how steps are marked, so nothing counts before the first marker.
  StepLimit(int64_t steps, bool by_markers);
  StepLimit(const StepLimit&) = delete;
  StepLimit& operator=(const StepLimit&) = delete;
  ~StepLimit();

  // How many of the records, from the first on, are within it.
  size_t admit(std::span<const Record> records);
  bool admit(const Notice& notice);
  // For a process that waits at an iteration: how many steps may follow. It is negative once it has done its share.
  int64_t steps_left(uint32_t process) const;
  // Of the first process that has done its share.
  std::optional<StepsDone> reached() const { return reached_; }
  // Whether no other process is still on its way there.
  bool is_over() const { return is_over_; }
  // Admits nothing more.
  void close() { is_over_ = true; }

  // Each costs time in proportion to the replay's state.
  int64_t snapshots_taken() const;

 private:
  class Process;

  void switch_to(uint32_t process);
  void see_if_over();

  int64_t steps_;
  bool by_markers_;
  std::map<uint32_t, std::unique_ptr<Process>> processes_;
  Process* current_ = nullptr;
  std::optional<StepsDone> reached_;
  bool is_over_ = false;
};

}  // namespace mlog

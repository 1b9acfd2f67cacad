#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "io/input.h"
#include "replay/log_replay.h"

namespace mlog {

// Gives each process of a recording a replay of its own. Any other log is one process.
class ProcessSplitter final : public RecordSink {
 public:
  // Nothing for a process that is of no interest.
  using OptionsForProcess = std::function<std::optional<ReplayOptions>(int64_t process)>;

  enum class Keep : uint8_t { kAll, kOnlyLast };

  ProcessSplitter(std::shared_ptr<Names> names, Keep keep, OptionsForProcess options_for);

  // Returns the processes of interest, in their order.
  std::vector<Run> read(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options);
  int64_t process_count() const { return processes_.rbegin()->first; }

  void on_records(std::span<const Record> records) override;
  void on_notice(Notice notice) override;

 private:
  struct Process {
    std::unique_ptr<LogReplay> replay;
    ReadResult counted;  // For all but the first, which has the rest.
  };

  void switch_to(int64_t number);

  std::shared_ptr<Names> names_;
  Keep keep_;
  OptionsForProcess options_for_;
  std::map<int64_t, Process> processes_;
  Process* current_ = nullptr;
  bool in_first_ = true;
  std::vector<Notice> about_the_recording_;  // Since it began, for the processes that are yet to come.
};

}  // namespace mlog

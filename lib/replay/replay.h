// From a log's records to its runs: buffers' lifetimes, each allocator's books, and the steps. One pass does it, in
// memory that follows the live buffers, the kernels and the steps, and not the length of the log.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/input.h"
#include "model/notice.h"
#include "model/run.h"
#include "replay/replay_options.h"

namespace mlog {

// Reads a log and replays one process of it. A second pass must be given the first one's `names`, so that ids agree.
// If the log has fewer runs or processes than the options ask for, the result has only their counts to show it.
Run replay(std::unique_ptr<ByteSource> source, const std::string& name, const ReplayOptions& options,
           std::shared_ptr<Names> names);

// What to find out about a process, which counts from 1.
using BooksForProcess = std::function<BookOptions(int64_t process)>;

// The same for every process in one pass, in their order. There is always at least one.
std::vector<Run> replay_processes(std::unique_ptr<ByteSource> source, const std::string& name,
                                  const ReplayOptions& options, const std::shared_ptr<Names>& names,
                                  const BooksForProcess& books_for);

class ProcessReplay;
class TraitsByKernel;

// What those two are made of, for a caller that has the records and wants answers before their end. It gives each
// process of a recording a replay of its own. Any other log is one process.
class Replay final : public RecordSink {
 public:
  // With `books_for` it keeps every process, and without it only the one that the options pick.
  Replay(ReplayOptions options, std::shared_ptr<Names> names, BooksForProcess books_for = nullptr);
  ~Replay() override;

  void on_records(std::span<const Record> records) override;
  void on_notice(Notice notice) override;

  // The processes that it keeps, in their order. `input` is what the reader found; the replay counts the records
  // itself.
  std::vector<Run> finish(const ReadResult& input) &&;
  // What finish() would give if the log ended here. It finishes a copy, and so costs as much time and memory as the
  // replay has state. The observers hear nothing of it. The runs share the replay's names, which only ever grow.
  std::vector<Run> snapshot(const ReadResult& input = {}) const;

  // By a switch to this number, after so many processes.
  static int64_t process_meant(int64_t number, int64_t seen);
  int64_t process_count() const { return std::ssize(processes_); }
  // From 0.
  size_t current_process() const { return current_; }

 private:
  std::optional<ReplayOptions> options_for(int64_t process) const;
  void switch_to(int64_t number);
  Run finish_process(ProcessReplay&& process, size_t index, const ReadResult& input) const;

  ReplayOptions options_;
  std::shared_ptr<Names> names_;
  std::shared_ptr<TraitsByKernel> traits_;
  BooksForProcess books_for_;
  std::vector<std::unique_ptr<ProcessReplay>> processes_;  // Null for one that is not kept.
  size_t current_ = 0;
  std::vector<Notice> about_the_recording_;  // Since it began, for the processes that are yet to come.
};

}  // namespace mlog

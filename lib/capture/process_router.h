#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "capture/stragglers.h"
#include "model/record_sink.h"
#include "read/text/text_sequencer.h"

namespace mlog {

// Reads the job's lines into records, and keeps its processes apart by the thread id on each line.
// A process gets its number when it first shows any memory, so a launcher that only imports TensorFlow has none.
class ProcessRouter {
 public:
  using ProcessOfThread = std::function<std::optional<pid_t>(pid_t thread)>;
  // It is told each fact at once, whether or not the fact ends up in the stream.
  using FactHandler = std::function<void(const AgentFact&)>;

  ProcessRouter(const ReadOptions& options, RecordSink& sink, ProcessOfThread process_of, FactHandler on_fact);
  ProcessRouter(const ProcessRouter&) = delete;
  ProcessRouter& operator=(const ProcessRouter&) = delete;
  ~ProcessRouter();

  void add_lines(std::string_view lines);
  // For what is not known to be one process's.
  void tell_every_process(Notice notice);
  void deliver_complete_failures();
  void finish();

  ProcessStage stage_of(pid_t process) const;
  uint32_t process_count() const { return numbered_; }

 private:
  class Process;

  Process& writer_of(std::string_view line);
  Process& with_pid(pid_t pid);
  void read(Process& process, std::string_view lines);

  const ReadOptions& options_;
  RecordSink& sink_;
  ProcessOfThread process_of_;
  FactHandler on_fact_;
  TextBatch batch_;
  std::vector<std::unique_ptr<Process>> processes_;
  std::map<pid_t, Process*> by_pid_;
  std::vector<Notice> for_every_process_;
  Process* last_writer_;
  Process* last_to_fail_ = nullptr;
  pid_t last_thread_ = 0;
  uint32_t numbered_ = 0;
  uint32_t current_in_stream_ = 1;
  bool saw_marker_ = false;
  bool last_line_open_ = false;
};

}  // namespace mlog

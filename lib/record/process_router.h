// Reads each channel's lines into records, and marks in the stream which process they are from.
// A process gets its number when it first shows any memory, so a launcher that only imports TensorFlow has none.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "formats/text/text_reader.h"
#include "model/notice.h"
#include "record/channels.h"

namespace mlog {

// Stands for all the processes that have no channel, and write to standard error.
constexpr ChannelId kRelayedLines = 0;

class ProcessRouter {
 public:
  // It is told each fact at once, whether or not the fact ends up in the stream.
  using FactHandler = std::function<void(ChannelId, const AgentFact&)>;

  ProcessRouter(std::optional<Pattern> step_marker, RecordSink& sink, FactHandler on_fact);
  ProcessRouter(const ProcessRouter&) = delete;
  ProcessRouter& operator=(const ProcessRouter&) = delete;
  ~ProcessRouter();

  void open(ChannelId channel);
  void add_lines(ChannelId channel, std::string_view lines);
  void close(ChannelId channel, std::optional<ProcessEnd> end);
  void tell(ChannelId channel, Notice notice);
  // Although it may have shown no memory.
  void give_number(ChannelId channel);
  // For what is not known to be one process's.
  void tell_every_process(Notice notice);
  void deliver_complete_failures();
  void finish();

  // Nothing until it has shown any memory.
  std::optional<uint32_t> number_of(ChannelId channel) const;
  uint32_t process_count() const { return numbered_; }

 private:
  class Process;

  const ReadOptions with_markers_;
  const ReadOptions without_markers_{.timestamps = true, .is_of_running_job = true};
  RecordSink& sink_;
  FactHandler on_fact_;
  TextBatch batch_;
  std::map<ChannelId, std::unique_ptr<Process>> processes_;
  std::vector<Notice> for_every_process_;
  uint32_t numbered_ = 0;
  uint32_t current_in_stream_ = 1;
  int64_t last_time_ = 0;
  bool has_had_channel_ = false;
};

}  // namespace mlog

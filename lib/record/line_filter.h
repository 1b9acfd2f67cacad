#pragma once

#include <string>
#include <string_view>

#include "record/dump_gate.h"

namespace mlog {

// What the user's terminal would have shown without the recording.
struct UsersSettings {
  int quiet_level = 0;  // TensorFlow's messages below it were off.
  bool thread_ids = false;
};

// Takes out of a relayed stream what recording has added to it. For a process with the agent, the tap does that.
class LineFilter {
 public:
  LineFilter(UsersSettings settings, bool trace_is_on) : settings_(settings), trace_is_on_(trace_is_on) {}

  // Appends what is to be shown. The user has seen the first `shown` bytes of the line.
  void add(std::string_view line, size_t shown, std::string& outgoing);
  void finish(bool job_failed, std::string& outgoing) { dumps_.finish(job_failed, outgoing); }

  // Where in an unfinished line a message may begin that is not to be shown; else its length.
  static size_t start_of_possible_noise(std::string_view unfinished);

 private:
  size_t start_of_hidden_message(std::string_view line);
  std::string as_unrecorded(std::string_view text) const;

  UsersSettings settings_;
  bool trace_is_on_;
  DumpGate dumps_;
  bool after_hidden_message_ = false;
};

}  // namespace mlog

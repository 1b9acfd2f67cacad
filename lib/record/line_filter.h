// Takes out of a relayed stream what recording has added to it, so that the user sees what an unrecorded job prints.
//
// For a process with the agent, the tap's MessageGate does that. The two share `topic_of`, but not their rule for
// dumps. The tap runs on the thread that logs, and sees how long its request waited. Here there are only lines, from
// any number of processes and in old versions without a thread, so a dump is judged by the lines that follow it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace mlog {

// With the trace on, the allocator also prints its dump for scratch memory that a kernel can do without. This holds
// each dump back from the terminal until what follows shows that the job would have printed it anyway.
class DumpGate {
 public:
  // Whether the line is part of a dump, and so must be given to hold().
  bool is_part_of_dump(std::string_view line, std::string& outgoing);
  void hold(std::string_view text) { held_.append(text); }
  // Each may let the dump through, into `outgoing`.
  void on_other_line(std::string_view line, std::string& outgoing);
  void finish(bool job_failed, std::string& outgoing);

  // Of the message that the dump's current line belongs to.
  char severity() const { return severity_; }

 private:
  void release(std::string& outgoing);

  std::string held_;
  bool in_dump_ = false;
  char severity_ = 'W';
  int64_t reassurances_ = 0;
};

// What the user's terminal would have shown without the recording.
struct UsersSettings {
  int quiet_level = 0;  // TensorFlow's messages below it were off.
  bool thread_ids = false;
};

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

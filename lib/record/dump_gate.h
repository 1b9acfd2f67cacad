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

}  // namespace mlog

// Finds the processes that belong to the job, also those whose parent has ended. To adopt them as a subreaper would be
// simpler, but a worker could tell: some wait for their parent to become process 1.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "record/stragglers.h"

namespace mlog {

class JobProcesses {
 public:
  // `tag` is in the environment that the command got, unless it is empty. `relay` is its standard error, if we read it.
  JobProcesses(pid_t command, std::string tag, const std::optional<struct stat>& relay);

  void add(pid_t process) { members_.insert(process); }
  // Those that are running now.
  const std::set<pid_t>& look();
  bool includes(pid_t process) const;
  Attachment attachment_of(pid_t process) const;
  bool has_relay() const { return has_relay_; }
  bool writes_to_relay(pid_t process) const;

 private:
  pid_t command_;
  std::string tag_;
  bool has_relay_;
  std::optional<struct stat> standard_error_;  // The job's, unless it tells nothing apart.
  std::set<pid_t> members_;
  std::map<pid_t, int> looks_at_others_;
};

bool has_tap(pid_t process);
// Whether it has loaded TensorFlow, but not the tap.
bool runs_tensorflow_untapped(pid_t process);

}  // namespace mlog

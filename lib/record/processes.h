// The other processes on this machine, as /proc shows them: which belong to the job, and what they have loaded. And the
// copies of this process that stay behind for them.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>

#include "base/sizes.h"
#include "io/file_descriptor.h"
#include "tf/logging.h"

namespace mlog {

Environment current_environment();

struct Rss {
  Bytes resident = 0;
  Bytes own = 0;  // Without mapped files.
};

// Each of these gives nothing, or false, for a process that has gone.

// As it was when the process started.
Environment environment_of(pid_t process);
// One that has ended, and only waits for its parent to ask how, is not.
bool is_running(pid_t process);
bool is_python(pid_t process);
bool has_pending_signal(pid_t process, int signal);
Bytes peak_rss_of(pid_t process);
Rss rss_of(pid_t process);
bool has_tap(pid_t process);
// Whether it has loaded TensorFlow, but not the tap.
bool runs_framework_untapped(pid_t process);

// How far a process has gone to get away from the command.
enum class Attachment : uint8_t { kSharesOutput, kSharesSession, kDaemon };

// Finds the processes that belong to the job, also those whose parent has ended. To adopt them as a subreaper would be
// simpler, but a worker could tell: some wait for their parent to become process 1.
class JobProcesses {
 public:
  // `tag` is in the environment that the command got, unless it is empty. `relay` is its standard error, if we read it.
  JobProcesses(pid_t command, std::string tag, const std::optional<struct stat>& relay);

  void add(pid_t process) { members_.insert(process); }
  // Those that are running now.
  const std::set<pid_t>& look();
  bool includes(pid_t process) const;
  Attachment attachment_of(pid_t process) const;
  bool writes_to_relay(pid_t process) const;

 private:
  pid_t command_;
  std::string tag_;
  bool has_relay_;
  std::optional<struct stat> standard_error_;  // The job's, unless it tells nothing apart.
  std::set<pid_t> members_;
  std::map<pid_t, int> looks_at_others_;
};

// A copy of this process, which sleeps for as long as this object lives, and goes to work only if we are killed.
class Standby {
 public:
  // The copy runs `prepare` at once, to let go of what must end with us. It is given the descriptor to keep.
  Standby(const std::function<void(int)>& prepare, const std::function<void()>& take_over);
  Standby(const Standby&) = delete;
  Standby& operator=(const Standby&) = delete;
  ~Standby();

 private:
  pid_t copy_ = -1;
  FileDescriptor life_sign_;
};

// Runs `work` in a copy of this process that outlives it. Returns the copy's pid, or -1.
pid_t run_in_background(const std::function<void()>& work);
// Closes every descriptor but these, so that no one who waits for the end of a pipe or a lock waits for us.
void keep_only_descriptors(std::span<const int> kept);

}  // namespace mlog

#include "record/job_processes.h"

#include <unistd.h>

#include <utility>

#include "base/text.h"
#include "record/proc_files.h"

namespace mlog {
namespace {

bool maps_tap(std::string_view map) {
  return contains(map, "memlog_agent/tap.bin") || contains(map, "memfd:memlog-tap");
}

}  // namespace

JobProcesses::JobProcesses(pid_t command, std::string tag, const std::optional<struct stat>& relay)
    : command_(command), tag_(std::move(tag)), has_relay_(relay), standard_error_(relay), members_{command} {
  struct stat own {};
  if (has_relay_ || ::fstat(STDERR_FILENO, &own) != 0) return;
  // Every daemon has /dev/null.
  if (!S_ISCHR(own.st_mode) || ::isatty(STDERR_FILENO) != 0) standard_error_ = own;
}

const std::set<pid_t>& JobProcesses::look() {
  // A process that is starting another program has no environment for a moment.
  constexpr int kLooksToBeSure = 2;
  std::map<pid_t, int> others;
  for (const pid_t process : all_processes()) {
    if (members_.contains(process)) continue;
    const int looks = looks_at_others_[process];
    if (looks < kLooksToBeSure && includes(process)) {
      members_.insert(process);
    } else {
      others[process] = std::min(looks + 1, kLooksToBeSure);
    }
  }
  looks_at_others_ = std::move(others);
  std::erase_if(members_, [](pid_t process) { return !is_running(process); });
  return members_;
}

bool JobProcesses::includes(pid_t process) const {
  if (members_.contains(process) || writes_to_relay(process) || is_descendant(process, command_)) return true;
  return !tag_.empty() && contains(environment_of(process), tag_);
}

bool JobProcesses::writes_to_relay(pid_t process) const {
  return has_relay_ && standard_error_ && has_standard_error(process, *standard_error_);
}

Attachment JobProcesses::attachment_of(pid_t process) const {
  if (standard_error_ && has_standard_error(process, *standard_error_)) return Attachment::kSharesOutput;
  if (::getsid(process) == ::getsid(0)) return Attachment::kSharesSession;
  return Attachment::kDaemon;
}

bool has_tap(pid_t process) { return maps_tap(memory_map_of(process)); }

bool runs_tensorflow_untapped(pid_t process) {
  const std::string map = memory_map_of(process);
  return contains(map, "/libtensorflow_framework.so") && !maps_tap(map);
}

}  // namespace mlog

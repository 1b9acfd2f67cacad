#include "capture/thread_map.h"

#include <fmt/format.h>
#include <unistd.h>

#include "capture/proc_files.h"

namespace mlog {
namespace {

// The kernel gives out a thread's id again, but not this soon.
constexpr std::chrono::seconds kThreadIdLasts{2};

}  // namespace

std::optional<pid_t> ThreadMap::process_of(pid_t thread) {
  const Clock::time_point now = Clock::now();
  const auto known = threads_.find(thread);
  const bool is_new = known == threads_.end();
  if (!is_new && now - known->second.asked < kThreadIdLasts) return known->second.process;

  threads_[thread].asked = now;
  const std::optional<pid_t> process = process_of_thread(thread);
  if (!process || !belongs_to_job(*process)) return threads_[thread].process;
  threads_[thread].process = process;
  // Its other threads may first log just before the process ends.
  if (is_new) {
    for (const pid_t other : threads_of(*process)) threads_[other] = {process, now};
  }
  return process;
}

// An id from a container or another host may be that of an unrelated thread here.
bool ThreadMap::belongs_to_job(pid_t process) {
  const auto [entry, added] = in_job_.try_emplace(process);
  if (added) {
    entry->second = is_descendant(process, ::getpid()) ||
                    started_with_variable(process, fmt::format("{}={}", kVariable, ::getpid()));
  }
  return entry->second;
}

}  // namespace mlog

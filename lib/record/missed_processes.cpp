#include "record/missed_processes.h"

#include <algorithm>

#include "record/child_process.h"
#include "record/proc_files.h"

namespace mlog {

void MissedProcesses::look_among(JobProcesses& processes, const std::function<bool(pid_t)>& has_channel) {
  for (const pid_t process : processes.look()) {
    if (has_channel(process) || !runs_tensorflow_untapped(process)) continue;
    std::optional<Miss> miss;
    if (!has_memory_logging(parse_environment(environment_of(process)))) miss = Miss::kLoggingOff;
    if (!processes.writes_to_relay(process)) miss = processes.has_relay() ? Miss::kRedirected : Miss::kNoAgent;
    if (!miss) relayed_ = process;
    // One that has ended meanwhile shows no environment and no streams.
    if (miss && runs_tensorflow_untapped(process)) note(process, *miss);
  }
}

void MissedProcesses::note(pid_t process, Miss how) {
  if (std::exchange(recording_.missed_a_process, true)) return;
  listener_.on_missed_process(process, how);
  file_.on_notice(Defect{DefectKind::kTruncated, 1, "a process of the job ran TensorFlow and could not be recorded"});
}

// A script may switch the logging off, which its environment does not show.
void MissedProcesses::finish(bool relay_has_shown_memory) {
  if (relayed_ != 0 && !relay_has_shown_memory && recording_.saw_memory()) note(relayed_, Miss::kLoggingOff);
}

}  // namespace mlog

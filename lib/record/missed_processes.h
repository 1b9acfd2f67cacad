// Notices the processes of a job that run TensorFlow and are not recorded, so that no rule passes on the rest.
#pragma once

#include <functional>

#include "model/notice.h"
#include "record/job_processes.h"
#include "record/recording.h"

namespace mlog {

class MissedProcesses {
 public:
  MissedProcesses(Recording& recording, RecordSink& file, RecordingListener& listener)
      : recording_(recording), file_(file), listener_(listener) {}

  // Importing TensorFlow takes a second or more, so it is enough to look a few times in each.
  void look_among(JobProcesses& processes, const std::function<bool(pid_t)>& has_channel);
  void note(pid_t process, Miss how);
  // `relay_has_shown_memory`: some line on the relayed standard error was a record.
  void finish(bool relay_has_shown_memory);

 private:
  Recording& recording_;
  RecordSink& file_;
  RecordingListener& listener_;
  pid_t relayed_ = 0;  // One that should be logging to the relay.
};

}  // namespace mlog

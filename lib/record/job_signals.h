#pragma once

#include <sys/types.h>

#include <csignal>
#include <vector>

#include "io/file_descriptor.h"

namespace mlog {

struct ReceivedSignal {
  int number;
  bool reached_group;  // Every process in our process group has had it too.
};

// While this lives, the signals that are meant for the job do not act on us, but wait to be taken.
class JobSignals {
 public:
  JobSignals();
  JobSignals(const JobSignals&) = delete;
  JobSignals& operator=(const JobSignals&) = delete;
  ~JobSignals();

  // It becomes readable when there is something to take, or a child has ended.
  int descriptor() const { return descriptor_.get(); }
  const sigset_t& mask_before() const { return mask_before_; }
  std::vector<ReceivedSignal> take();

 private:
  void read_pending(std::vector<ReceivedSignal>& received);
  void start_witness();
  void end_witness();

  sigset_t mask_before_{};
  FileDescriptor descriptor_;
  // A signal does not say whether it was sent to us or to our whole group. So an idle process stands in the group
  // with the same signals blocked, and is asked whether it has the signal too.
  pid_t witness_ = 0;
  FileDescriptor witness_input_;
};

}  // namespace mlog

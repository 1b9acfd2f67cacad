#pragma once

#include <sys/types.h>

#include <functional>
#include <span>

#include "io/file_descriptor.h"

namespace mlog {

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

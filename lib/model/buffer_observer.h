#pragma once

#include "model/buffer.h"

namespace mlog {

// Where the replay stands after a change.
struct Moment {
  Time time;
  SpanIndex span;
  SpanIndex last_possible_step;
  int64_t time_micros;
  Bytes live_bytes;  // Of the buffer's allocator.
};

// Follows a replay one change at a time, for reports that need more than the finished Run keeps.
class BufferObserver {
 public:
  virtual ~BufferObserver() = default;
  virtual void on_allocate(const Buffer& buffer, const Moment& moment) = 0;
  virtual void on_free(const Buffer& buffer, const Moment& moment) = 0;
  // A traced buffer got its name, or a buffer a better size.
  virtual void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) = 0;
  // The free that was reported for `survivor` was really that of `freed`, which has the same requested size.
  virtual void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) = 0;
  virtual void on_later_name(const Buffer& /*buffer*/, KernelId /*name*/, const Moment& /*moment*/) {}
  // An allocation without an id, which no free can match.
  virtual void on_untracked(const Buffer& /*buffer*/) {}
  // What was seen so far belongs to a run that is not analysed.
  virtual void on_next_run() {}
};

}  // namespace mlog

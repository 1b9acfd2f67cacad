#pragma once

#include "base/containers.h"
#include "formats/profile/profile_events.h"
#include "model/notice.h"

namespace mlog {

// Turns one allocator's events into records. They have addresses and no ids, so ids are counted out here. Memory
// that was in use before the profile began is one inferred buffer, which shrinks as its parts are freed.
class ProfiledAllocator {
 public:
  explicit ProfiledAllocator(RecordSink& sink) : sink_(sink) {}

  bool can_hold(const ProfileEvent& event) const;
  void add(const ProfileEvent& event);

 private:
  struct Live {
    int64_t id = 0;
    Bytes bytes = 0;
  };

  Record new_record(RecordKind kind) const;
  void deliver_free(int64_t id);
  void deliver_allocation(const ProfileEvent& event);
  void resize_earlier_memory(Bytes bytes);

  RecordSink& sink_;
  Record common_fields_;
  IntegerMap<uint64_t, Live> live_;  // By address.
  Bytes live_bytes_ = 0;
  Live earlier_;
  Bytes peak_ = 0;
  int64_t last_id_ = 0;
};

}  // namespace mlog

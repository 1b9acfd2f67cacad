// Which buffer each free in a GPU's trace means. The trace gives only its size, and a JAX job has many buffers of one
// size. The replay would guess the newest, but a step frees its old state and keeps the new. So this goes by the arrays
// that the agent has seen go, and by where the next allocations lie.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "base/sizes.h"

namespace mlog {

class JaxPool {
 public:
  // Allocations count from 1, as in the replay. An array knows its buffer by the id that it was first given.
  using Id = int64_t;

  // A thread of JAX's own frees an argument once the GPU is done with it, unless the caller has found it so.
  enum class Freer : uint8_t { kCaller, kOtherThread };

  enum class Maker : uint8_t { kCall, kUnknown };
  struct Free {
    Bytes bytes = 0;
    Id id = 0;  // 0: the replay had better guess, since it can take a guess back.
  };

  void skip_ids(int64_t count) { last_id_ += count; }

  // The trace is read twice. This is for the first time, which runs about one call ahead.
  Id note_allocation(uint64_t address, Bytes bytes);
  // These two are for the second, and give the frees to tell the replay of.
  // An allocation may show that a free was taken for the wrong buffer. The replay cannot bring that one back, so the
  // right one is freed now, and the wrong one's own free is left out.
  std::vector<Free> allocate(Id id, Maker maker);
  std::optional<Free> free(Bytes bytes, Freer freer);
  // What the latest call has made for itself, and not freed, is a constant or a library's.
  void end_call();

  // Those of one size may be mixed up with each other.
  void hold_as_results(std::span<const Id> arrays);
  void let_go(Id array) { release(array, Rank::kLetGo); }
  void let_go_of_argument(Id array) { release(array, Rank::kArgument); }
  // 0 once another buffer has its place.
  uint64_t address_of(Id array) const;

 private:
  // The likeliest to be freed comes first. The last two are freed already.
  enum class Rank : uint8_t {
    kOverlaid,
    kOverlaidButHeld,
    kOfThisCall,
    kLetGo,
    kArgument,
    kUnclaimed,
    kHeld,
    kGuessed,
    kFreed
  };
  using Key = std::tuple<Bytes, Rank, int64_t, Id>;

  struct Buffer {
    uint64_t address = 0;
    Bytes bytes = 0;
    Id array = 0;
    Rank use = Rank::kOfThisCall;
    int64_t order = 0;     // Among those of the same use.
    int64_t group = 0;     // Of results that may be mixed up.
    Id overlaid_by = 0;    // The first later allocation that lies on it.
    bool is_due = false;   // The second reading has come to it.
    bool is_told = false;  // The replay takes it for freed.

    bool is_live() const { return use < Rank::kGuessed; }
  };

  static Key key_of(Id id, const Buffer& buffer);
  template <typename Change>
  void change(Id id, Change how);
  void release(Id array, Rank use);
  Id likeliest(Bytes bytes, Freer freer) const;
  Id first_of(Bytes bytes, Rank rank) const;
  Id last_of(Bytes bytes, Rank rank) const;
  void leave_group(const Buffer& buffer);
  void swap_uses(Id one, Id other);
  bool mend_free_of(Id id);
  void forget(Id id);

  std::map<Id, Buffer> buffers_;  // A freed one stays until its place is taken, which confirms the free.
  std::map<uint64_t, Id> by_address_;
  std::multimap<Id, Id> overlaid_;  // By `overlaid_by`.
  std::set<Key> ranked_;
  std::map<Id, Id> of_array_;
  std::map<int64_t, int64_t> held_in_group_;
  std::vector<Id> of_this_call_;
  Id last_id_ = 0;
  int64_t clock_ = 0;
};

}  // namespace mlog

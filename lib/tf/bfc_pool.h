#pragma once

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "tf/bfc.h"

namespace mlog {

struct PoolRules {
  Bytes limit = kMaxBytes;
  bool grows = false;  // Otherwise it takes its whole limit at once.
};

// Does what the BFC allocator would with a series of requests. Its regions never join, and are never given back.
class BfcPool {
 public:
  using Address = Bytes;

  explicit BfcPool(const PoolRules& rules);

  // Nothing if it is out of memory.
  std::optional<Address> allocate(Bytes requested);
  void release(Address address);
  Bytes in_use() const { return in_use_; }

 private:
  struct PoolChunk {
    Bytes size;
    bool in_use;
  };
  using Chunks = std::map<Address, PoolChunk>;

  bool extend(Bytes rounded);
  void add_free(Address address, Bytes size);
  void merge_with_next(Chunks::iterator chunk);

  Bytes unclaimed_;
  Bytes next_region_;
  Address lowest_ = 2 * kMaxBytes;
  Bytes in_use_ = 0;
  Chunks chunks_;
  std::set<std::pair<Bytes, Address>> free_;  // Best fit first.
};

}  // namespace mlog

#pragma once

#include <vector>

#include "model/agent_fact.h"
#include "model/run.h"
#include "replay/buffer_store.h"

namespace mlog {

// Finds the live buffers behind the addresses in a scan of the user's variables.
class HolderJoin {
 public:
  void add(const fact::Holder& holder, const BufferStore& live, Time now, std::vector<HolderScan>& scans);

 private:
  struct Extent {
    uint64_t address;
    Bytes bytes;
    HeldBuffer buffer;
  };

  std::vector<Extent> extents_;  // As the current scan began, by address.
};

}  // namespace mlog

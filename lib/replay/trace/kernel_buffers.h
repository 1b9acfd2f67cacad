// Which buffer a traced free is likely to mean. The free gives only a size, but a kernel lets go of nothing other than
// its scratch memory and its inputs, and the executor's line says which kernels those come from.
#pragma once

#include <span>
#include <vector>

#include "base/containers.h"
#include "model/ids.h"
#include "replay/trace/traced_pool.h"

namespace mlog {

class KernelBuffers {
 public:
  explicit KernelBuffers(TracedPool& pool) : pool_(pool) {}

  void begin(uint32_t thread, KernelId kernel, std::span<const KernelId> inputs);
  void end(uint32_t thread) { running_.erase(thread); }
  void note_made(uint32_t thread, const TracedBuffer& buffer);
  // Null if no buffer of that size is live.
  TracedBuffer* likeliest_freed(uint32_t thread, Bytes requested) const;

 private:
  using Handles = std::vector<TracedPool::Handle>;

  // Of a kernel's latest run.
  struct Kernel {
    Handles made;
    Handles taken;  // In the order of its inputs.
  };

  struct Candidates {
    int count = 0;
    TracedBuffer* last = nullptr;
  };

  void add_outputs(const Kernel& source, Handles& taken) const;
  Candidates candidates_among(const Handles& handles, Bytes requested) const;

  TracedPool& pool_;
  std::vector<Kernel> kernels_;
  Handles gathered_;                        // Only for begin(), which so allocates nothing in a steady run.
  IntegerMap<uint32_t, KernelId> running_;  // By thread. Empty unless the executor logs its kernels.
};

}  // namespace mlog

#include "replay/trace/kernel_buffers.h"

#include <algorithm>

namespace mlog {
namespace {

// A kernel that works through a dataset may allocate without end, and a chain of others may hand on all that it made.
constexpr size_t kMostHandles = 16;

}  // namespace

[[gnu::noinline]] void KernelBuffers::begin(uint32_t thread, KernelId kernel, std::span<const KernelId> inputs) {
  gathered_.clear();
  for (const KernelId input : inputs) {
    if (input.index < kernels_.size()) add_outputs(kernels_[input.index], gathered_);
  }
  Kernel& begun = at_or_add(kernels_, kernel);
  begun.made.clear();
  begun.taken = gathered_;
  running_[thread] = kernel;
}

// A kernel that has left no buffer of its own hands on what it took.
void KernelBuffers::add_outputs(const Kernel& source, Handles& taken) const {
  const auto exists = [&](TracedPool::Handle handle) { return pool_.find(handle) != nullptr; };
  for (const TracedPool::Handle handle : std::ranges::any_of(source.made, exists) ? source.made : source.taken) {
    if (taken.size() < kMostHandles && exists(handle) && std::ranges::count(taken, handle) == 0)
      taken.push_back(handle);
  }
}

void KernelBuffers::note_made(uint32_t thread, const TracedBuffer& buffer) {
  const auto running = running_.find(thread);
  if (running == running_.end()) return;
  Handles& made = kernels_[running->second.index].made;
  if (made.size() == kMostHandles) made.erase(made.begin());
  made.push_back(pool_.handle_of(buffer));
}

TracedBuffer* KernelBuffers::likeliest_freed(uint32_t thread, Bytes requested) const {
  // Most buffers die young.
  TracedBuffer* newest = pool_.live().newest_of_size(requested);
  const auto running = running_.find(thread);
  if (running == running_.end()) return newest;
  const Kernel& kernel = kernels_[running->second.index];
  const Candidates own = candidates_among(kernel.made, requested);
  // Of several that it has made, the later ones are scratch memory. One alone may be its output.
  if (own.count > 1) return own.last;
  // A kernel that works in place writes its output over the first input that fits.
  if (TracedBuffer* input = candidates_among(kernel.taken, requested).last) return input;
  if (own.last == nullptr) return newest;
  return kernel.made.size() == 1 ? &pool_.live().older_than(*own.last) : own.last;
}

// A recorded buffer is none, since a record would have announced its free.
KernelBuffers::Candidates KernelBuffers::candidates_among(const Handles& handles, Bytes requested) const {
  Candidates found;
  for (const TracedPool::Handle handle : handles) {
    TracedBuffer* buffer = pool_.find(handle);
    if (buffer != nullptr && buffer->state == TracedState::kLive && !buffer->recorded && buffer->requested == requested)
      found = {.count = found.count + 1, .last = buffer};
  }
  return found;
}

}  // namespace mlog

#pragma once

#include <vector>

#include "model/buffer_observer.h"
#include "model/steps.h"

namespace mlog {

// Keeps each allocator's first buffers, each as it was in the end.
class AllocationLog final : public BufferObserver {
 public:
  // The set-up and some tens of steps of a large model, in about 50 MB.
  static constexpr size_t kMostBuffers = 500'000;

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& /*moment*/) override { update(buffer); }
  void on_amend(const Buffer& /*before*/, const Buffer& after, const Moment& /*moment*/) override { update(after); }
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override;
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& moment) override;
  void on_next_run() override { by_allocator_.clear(); }

  // In order of birth.
  std::vector<Buffer> buffers_on(AllocatorId allocator) const;
  // Whether the allocator's log filled up before so many whole steps were in it.
  bool ends_within(size_t step_count, AllocatorId allocator, const Steps& steps) const;

 private:
  void update(const Buffer& buffer);

  std::vector<std::vector<Buffer>> by_allocator_;
};

}  // namespace mlog

#pragma once

#include <optional>

#include "base/hash_map.h"
#include "model/buffer_observer.h"
#include "model/kernel_filter.h"

namespace mlog {

// A report that streams its events meets an allocation before the buffer has its last name. So a first pass notes the
// buffers that a new name takes into a kernel filter, or out of it.
class RenamedBuffers final : public BufferObserver {
 public:
  // By the buffer's birth: whether it matches in the end.
  using Matches = IntegerMap<Time, bool>;

  RenamedBuffers(std::optional<Pattern> kernels, const Names& names) : kernels_(std::move(kernels), names) {}

  void on_allocate(const Buffer& /*buffer*/, const Moment& /*moment*/) override {}
  void on_free(const Buffer& /*buffer*/, const Moment& /*moment*/) override {}
  void on_wrong_guess(const Buffer& /*freed*/, const Buffer& /*survivor*/, const Moment& /*moment*/) override {}
  void on_amend(const Buffer& before, const Buffer& after, const Moment& /*moment*/) override {
    note(before, kernels_.matches(after));
  }
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) override {
    note(buffer, kernels_.matches(buffer.kernel, name));
  }
  void on_next_run() override { matches_.clear(); }

  Matches take() { return std::move(matches_); }

 private:
  void note(const Buffer& before, bool matches_now) {
    if (kernels_.matches(before) != matches_now) matches_[before.born] = matches_now;
  }

  KernelFilter kernels_;
  Matches matches_;
};

}  // namespace mlog

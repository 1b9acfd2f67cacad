#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "model/buffer.h"

namespace mlog {

// Freed buffers that a report may still want. Keeping them beats copying the live set at each new peak.
class DepartedBuffers {
 public:
  void keep(const Buffer& buffer) { buffers_.push_back(buffer); }
  // Pruning only once the list has doubled keeps the work in proportion to the buffers.
  bool needs_pruning() const { return buffers_.size() > prune_above_ + kNotWorthPruning; }

  // Keeps those that are wanted, and those that were live as a span began that may yet be the last step.
  template <typename Predicate>
  void prune(std::span<const SpanIndex> possible_last_steps, Predicate is_wanted) {
    std::erase_if(buffers_, [&](const Buffer& buffer) {
      const auto next_step = std::ranges::upper_bound(possible_last_steps, buffer.owner);
      const bool reached_it = next_step != possible_last_steps.end() && *next_step <= buffer.freed_span;
      return !reached_it && !is_wanted(buffer);
    });
    prune_above_ = 2 * buffers_.size() + possible_last_steps.size();
  }

  std::vector<Buffer> take() { return std::move(buffers_); }

 private:
  static constexpr size_t kNotWorthPruning = 4096;

  std::vector<Buffer> buffers_;
  size_t prune_above_ = 0;
};

}  // namespace mlog

#include "analyze/forecast/measured_run.h"

#include <algorithm>

namespace mlog {

std::vector<Sized> MeasuredRun::sizes() const {
  std::vector<Sized> all;
  all.reserve(buffers.size());
  for (const Buffer& buffer : buffers) {
    Sized sized{names[buffer.kernel], 0, buffer.requested, buffer.shape};
    if (buffer.origin == Origin::kUnnamed) sized.kernel = {};
    if (const std::optional<StepIndex> step = steps.index_at(buffer.owner)) sized.step = *step + 1;
    all.push_back(sized);
  }
  return all;
}

std::optional<int64_t> batch_size_of(const InsideView& inside, const Steps& steps) {
  if (steps.list.empty()) return std::nullopt;
  const auto first = std::ranges::lower_bound(inside.batches, steps.list.front().span, {}, &SeenBatch::span);
  if (first == inside.batches.end()) return std::nullopt;
  return first->size;
}

}  // namespace mlog

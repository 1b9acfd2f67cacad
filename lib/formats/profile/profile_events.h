#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "model/ids.h"

namespace memlog::tensorflow {
class XSpace;
}  // namespace memlog::tensorflow

namespace mlog {

// A step's beginning, an allocation or a free. The views point into the profile.
struct ProfileEvent {
  enum class Kind : uint8_t { kOther, kStep, kAllocation, kFree };
  Kind kind = Kind::kOther;
  uint64_t nanoseconds = 0;
  int64_t step = 0;  // The step's number, or the id of the call that allocated.
  std::string_view allocator;
  std::string_view op;
  std::optional<std::string_view> shape;
  Dtype dtype;
  uint64_t address = 0;
  Bytes requested = 0;
  Bytes bytes = 0;
  std::optional<Bytes> in_use;
  Bytes peak = 0;

  int64_t micros() const { return static_cast<int64_t>(nanoseconds / 1000); }
};

// Of all threads together.
std::vector<ProfileEvent> events_in_time_order(const ::memlog::tensorflow::XSpace& space);

}  // namespace mlog

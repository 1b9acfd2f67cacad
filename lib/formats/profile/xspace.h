// The memory events and steps of the profiler's XSpace message. A profile may have 2 GiB, nearly all of it about other
// things, so it is read as it comes and little of it is kept.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/containers.h"
#include "base/sizes.h"
#include "io/input.h"
#include "model/ids.h"
#include "model/warning.h"

namespace mlog {

// A step's beginning, an allocation or a free. The views point into the XSpace.
struct ProfileEvent {
  enum class Kind : uint8_t { kOther, kStep, kAllocation, kFree };
  Kind kind = Kind::kOther;
  bool is_temporary = false;  // The kernel did not ask for it as an output, though it may yet make it one.
  bool is_scratch = false;
  Dtype dtype;
  size_t thread = 0;
  uint64_t nanoseconds = 0;
  int64_t step = 0;  // The step's number, or the id of the call that allocated.
  std::string_view allocator;
  std::string_view op;
  std::optional<std::string_view> shape;
  uint64_t address = 0;
  Bytes requested = 0;
  Bytes bytes = 0;
  std::optional<Bytes> in_use;
  Bytes peak = 0;

  int64_t micros() const { return static_cast<int64_t>(nanoseconds / 1000); }
};

class XSpace {
 public:
  // What is kept of one plane. Its events give their names by number, and the names come last.
  struct Plane {
    struct Thread {
      int64_t start_nanoseconds = 0;
      size_t end = 0;  // Of its events.
    };

    bool is_device = false;
    GrowingArray<char> events;  // Those with stats, each after its length.
    std::deque<Thread> threads;
    IntegerMap<int64_t, ProfileEvent::Kind> memory_kinds;
    IntegerMap<int64_t, std::string> stat_names;
  };

  // Reads the whole planes at the start of the source. Throws FormatError for damage inside one, and past a limit.
  explicit XSpace(ByteSource& source);

  // Of all threads together.
  std::vector<ProfileEvent> events_in_time_order() const;
  // Why the rest went unread, if any did.
  const std::optional<Defect>& defect() const { return defect_; }

 private:
  std::deque<Plane> planes_;
  std::optional<Defect> defect_;
};

}  // namespace mlog

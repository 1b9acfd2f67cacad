#pragma once

#include <array>
#include <string_view>

#include "model/record.h"
#include "formats/batch.h"

namespace mlog {

// Nearly every line of a large log is one record, laid out like the last of its kind. This reads those without a
// search, and leaves any other line to the LineScanner, which tells it of each layout that it finds.
class UsualLines {
 public:
  enum class Kind : uint8_t {
    kUnusual,
    kMemoryRecord,
    kTraceRecord,
    kTraceChatter,
    kOwnRecord,  // In memlog's own words, from the agent or from `convert`.
  };
  struct Line {
    Kind kind = Kind::kUnusual;
    std::string_view prefix{};
  };

  // Each takes what stood before the marker, or before the name of the allocator's source file.
  void saw_memory_record(std::string_view prefix) { memory_ = layout_of(prefix); }
  void saw_trace(std::string_view prefix) { trace_ = layout_of(prefix); }
  void saw_own_record(std::string_view prefix) { own_prefix_size_ = prefix.size(); }

  // `record` must be blank. It gets all but its time, and is of no use if the line is unusual or chatter.
  Line read(std::string_view line, Record& record, Arena& arena);

 private:
  struct Layout {
    size_t prefix_size = 0;
    size_t thread_end = 0;  // 0: the prefix has no thread id.
  };

  struct KnownThread {
    uint64_t text = 0;  // The eight bytes that end with the id.
    uint32_t id = 0;
  };

  static Layout layout_of(std::string_view prefix);
  Line with_thread(Kind kind, std::string_view line, const Layout& layout, Record& record);

  Layout memory_;
  Layout trace_;
  size_t own_prefix_size_ = 0;
  std::array<KnownThread, 64> threads_;  // By a hash of the text.
};

}  // namespace mlog

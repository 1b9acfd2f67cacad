#pragma once

#include <set>
#include <string>

#include "model/record.h"
#include "tf/allocators.h"
#include "tf/step_ids.h"

namespace mlog {

// Tells a bare step from a bare free by its text, since their fields are the same.
class StepOrFree {
 public:
  // `record` was decoded as a step. Returns false when the text does not settle it, and it stays one.
  bool resolve(Record& record) const {
    const std::string_view text = record.name;
    if (text.empty()) return !allocators_.contains(text);
    if (allocators_.contains(text) || is_known_allocator_name(text)) {
      record = {.kind = RecordKind::kTensorDeallocation, .allocation_id = record.step_id, .allocator = text};
      return true;
    }
    return is_step_handle(text);
  }

  void note_allocator(const Record& record) {
    if (record.has_buffer() && !allocators_.contains(record.allocator)) allocators_.emplace(record.allocator);
  }

 private:
  std::set<std::string, std::less<>> allocators_;
};

}  // namespace mlog

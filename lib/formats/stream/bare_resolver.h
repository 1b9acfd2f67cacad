// Settles what a bare message is where its fields do not, by what the stream has said so far. A step has the fields of
// a tensor's free; and where a writer leaves out allocator names, a raw free has those of a raw allocation.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/containers.h"
#include "formats/readers.h"
#include "model/notice.h"

namespace mlog {

class BareResolver {
 public:
  explicit BareResolver(RecordSink& sink) : sink_(sink) {}

  void take(Record record);
  // `record` was decoded as a step, from the message at `offset`.
  void take_step_or_free(const Record& record, int64_t offset);
  void finish();

 private:
  // A message with nothing but a number.
  struct Number {
    int64_t value;
    int64_t offset;
  };

  // Each allocator counts for itself, so an id may be live on two.
  struct Holders {
    const std::string* newest = nullptr;
    const std::string* older = nullptr;
  };

  bool is_nameless_raw_free(const Record& record) const;
  void note_buffer(const Record& record);
  void settle_numbers(std::optional<int64_t> next_step);
  void deliver_free(Record record);

  RecordSink& sink_;
  std::set<std::string, std::less<>> allocators_;
  IntegerMap<int64_t, Holders> live_;
  int64_t messages_ = 0;
  int64_t highest_id_ = 0;
  bool names_tensor_frees_ = false;
  bool numbers_raw_allocations_ = false;
  std::optional<int64_t> step_;
  bool numbers_its_steps_ = false;  // It announced its first step with nothing but a number.
  std::vector<Number> numbers_;     // Waiting for the next record, which shows whether one of them began a step.
  Tally ambiguous_;
  Tally doubtful_frees_;
};

}  // namespace mlog

#include "formats/stream/bare_resolver.h"

#include <algorithm>
#include <optional>

#include "tf/allocators.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// A step's record is not this far ahead of its first allocation, and a stream of nothing else must not fill memory.
constexpr size_t kMostNumbersHeld = 4096;

}  // namespace

void BareResolver::take(Record record) {
  ++messages_;
  // Weights and constants come under 0 and the special ids, which a stream need not announce.
  if (is_special_step_id(record.step_id) || record.step_id == kEagerStepId) {
    settle_numbers(std::nullopt);
  } else {
    settle_numbers(record.step_id);
    step_ = record.step_id;
  }
  if (is_nameless_raw_free(record)) {
    // It may as well be an allocation without an id, unless the stream's raw allocations have them.
    if (!numbers_raw_allocations_) doubtful_frees_.add(messages_);
    record = {.kind = RecordKind::kRawDeallocation,
              .deferred = record.allocation_id == 1,
              .step_id = record.step_id,
              .allocation_id = record.requested_bytes,
              .name = record.name};
  }
  if (record.kind == RecordKind::kRawDeallocation) return deliver_free(record);
  if (record.has_buffer()) note_buffer(record);
  sink_.on_record(record);
}

void BareResolver::note_buffer(const Record& record) {
  auto allocator = allocators_.find(record.allocator);
  if (allocator == allocators_.end()) allocator = allocators_.emplace(record.allocator).first;
  if (record.allocation_id <= 0) return;
  highest_id_ = std::max(highest_id_, record.allocation_id);
  if (record.kind == RecordKind::kRawAllocation) numbers_raw_allocations_ = true;
  Holders& holders = live_[record.allocation_id];
  if (holders.newest != &*allocator && holders.older != &*allocator) holders = {&*allocator, holders.newest};
}

// A free's id is where an allocation has its size, and its `deferred` where that has its id.
bool BareResolver::is_nameless_raw_free(const Record& record) const {
  if (record.kind != RecordKind::kRawAllocation || !record.allocator.empty() || record.address != 0) return false;
  if (record.allocation_id == 1) return live_.contains(record.requested_bytes);
  // The second record of a deferred free names an id that is no longer live.
  return record.allocation_id == 0 && record.requested_bytes <= highest_id_;
}

void BareResolver::take_step_or_free(const Record& record, int64_t offset) {
  ++messages_;
  const std::string_view text = record.name;
  if (text.empty() && !names_tensor_frees_) {
    numbers_.push_back({record.step_id, offset});
    if (numbers_.size() == kMostNumbersHeld) settle_numbers(std::nullopt);
    return;
  }
  settle_numbers(std::nullopt);
  if (!text.empty() && (allocators_.contains(text) || is_known_allocator_name(text))) {
    names_tensor_frees_ = true;
    return deliver_free({.kind = RecordKind::kTensorDeallocation, .allocation_id = record.step_id, .allocator = text});
  }
  if (!text.empty() && !is_step_handle(text)) ambiguous_.add(offset);
  step_ = record.step_id;
  sink_.on_record(record);
}

// A number that names a live id is a free, unless the stream announces steps that way and this step comes next.
void BareResolver::settle_numbers(std::optional<int64_t> next_step) {
  if (numbers_.empty()) return;
  const Number* announcement = nullptr;
  if (next_step != step_ && (numbers_its_steps_ || !step_)) {
    for (const Number& number : numbers_) {
      if (number.value == next_step) announcement = &number;
    }
  }
  if (announcement != nullptr) numbers_its_steps_ = true;
  for (const Number& number : numbers_) {
    if (&number != announcement && live_.contains(number.value)) {
      deliver_free({.kind = RecordKind::kTensorDeallocation, .allocation_id = number.value});
      continue;
    }
    if (&number != announcement && allocators_.contains("")) ambiguous_.add(number.offset);
    sink_.on_record({.kind = RecordKind::kStep, .step_id = number.value});
  }
  numbers_.clear();
}

void BareResolver::deliver_free(Record record) {
  if (const auto live = live_.find(record.allocation_id); live != live_.end()) {
    const auto [newest, older] = live->second;
    if (record.allocator.empty()) {
      record.allocator = *newest;
      if (older != nullptr) doubtful_frees_.add(messages_);
    }
    if (older == nullptr) {
      live_.erase(record.allocation_id);
    } else {
      live.value() = {record.allocator == *newest ? older : newest};
    }
  }
  sink_.on_record(record);
}

void BareResolver::finish() {
  settle_numbers(std::nullopt);
  ambiguous_.report(sink_, DefectKind::kAmbiguousRecords, "bare record", "taken for a step, but maybe a free", "byte");
  doubtful_frees_.report(sink_, DefectKind::kAmbiguousRecords, "bare record",
                         "taken for a free by its number alone, which may be wrong", "message");
}

}  // namespace mlog

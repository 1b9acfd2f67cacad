#include "formats/xla/hlo_reader.h"

#include <algorithm>
#include <map>

#include "formats/xla/instructions.h"

namespace mlog {
namespace {

namespace xla = ::memlog::xla;

bool is_temporary_block(const xla::Allocation& allocation) {
  return allocation.size() > 0 && !allocation.is_thread_local() && !allocation.is_entry_computation_parameter() &&
         !allocation.maybe_live_out() && !allocation.is_constant();
}

bool is_argument_or_result(const xla::Allocation& allocation) {
  return allocation.is_entry_computation_parameter() || allocation.maybe_live_out();
}

bool is_updated_variable(const xla::Allocation& allocation) {
  return allocation.is_entry_computation_parameter() && allocation.maybe_live_out();
}

// Follows the compiler's own record of when each value of one block begins and ends.
class HeapReplay {
 public:
  HeapReplay(const xla::BufferAssignment& assignment, const xla::Allocation& block, const Instructions& instructions)
      : instructions_(instructions) {
    for (const xla::LogicalBuffer& buffer : assignment.logical_buffers()) buffers_[buffer.id()] = &buffer;
    for (const auto& assigned : block.assigned()) offsets_[assigned.logical_buffer_id()] = assigned.offset();
  }

  // A trace says which block it is for, but wrongly in some versions. So only the block's own values are followed.
  void add(const xla::HeapTrace& trace) {
    for (const xla::HeapTrace::Event& event : trace.events()) {
      if (!offsets_.contains(event.buffer_id()) || !buffers_.contains(event.buffer_id())) continue;
      Slot& slot = slots_[offsets_[event.buffer_id()]];
      if (event.kind() == xla::HeapTrace::Event::FREE) {
        end(slot, *buffers_[event.buffer_id()]);
      } else {
        begin(slot, *buffers_[event.buffer_id()]);
      }
    }
  }

  // XLA also puts temporaries in the buffer of a variable, between its old value and its new one. The trace lacks them.
  void add_borrowers(const xla::Allocation& variable) {
    std::multimap<uint32_t, const xla::LogicalBuffer*> by_place;
    for (const auto& assigned : variable.assigned()) {
      const auto buffer = buffers_.find(assigned.logical_buffer_id());
      if (buffer == buffers_.end()) continue;
      const int64_t maker = buffer->second->defined_at().instruction_id();
      if (!instructions_.is_parameter(maker)) by_place.emplace(instructions_.place_of(maker), buffer->second);
    }
    // The last is the variable's new value.
    for (auto own = by_place.begin(); own != by_place.end() && std::next(own) != by_place.end(); ++own) {
      const xla::LogicalBuffer& buffer = *own->second;
      const uint32_t last_use = instructions_.place_of_last_use(buffer.defined_at().instruction_id());
      changes_.push_back({own->first, values_.size()});
      changes_.push_back(
          {.place = std::min(last_use + 1, std::next(own)->first), .value = values_.size(), .is_free = true});
      add_value(buffer).borrowed_bytes = variable.size();
    }
  }

  // Puts both kinds in one order: by the instruction, and then as the trace has it.
  std::vector<XlaValue> take_values() {
    std::ranges::stable_sort(changes_, {},
                             [](const Change& change) { return std::pair(change.place, change.is_traced); });
    uint32_t position = 0;
    for (const Change& change : changes_) {
      XlaValue& value = values_[change.value];
      ++position;
      if (change.is_free) {
        value.freed_at = position;
      } else {
        value.made_at = position;
      }
    }
    std::ranges::sort(values_, {}, &XlaValue::made_at);
    return std::move(values_);
  }

 private:
  // Buffers that are live at one offset at the same time are one value under several names.
  struct Slot {
    int64_t names = 0;
    size_t value = 0;
  };

  struct Change {
    uint32_t place;  // Of the instruction.
    size_t value;
    bool is_free = false;
    bool is_traced = false;
  };

  XlaValue& add_value(const xla::LogicalBuffer& buffer) {
    XlaValue& value = values_.emplace_back(instructions_.describe(buffer.defined_at()));
    value.bytes = buffer.size();
    value.freed_at = UINT32_MAX;
    return value;
  }

  void begin(Slot& slot, const xla::LogicalBuffer& buffer) {
    ++slot.names;
    if (slot.names > 1) return;
    slot.value = values_.size();
    place_ = std::max(place_, instructions_.place_of(buffer.defined_at().instruction_id()));
    changes_.push_back({.place = place_, .value = slot.value, .is_traced = true});
    add_value(buffer);
  }

  void end(Slot& slot, const xla::LogicalBuffer& buffer) {
    if (slot.names == 0) return;
    place_ = std::max(place_, instructions_.place_of_last_use(buffer.defined_at().instruction_id()));
    --slot.names;
    if (slot.names == 0) changes_.push_back({.place = place_, .value = slot.value, .is_free = true, .is_traced = true});
  }

  const Instructions& instructions_;
  std::map<int64_t, const xla::LogicalBuffer*> buffers_;
  std::map<int64_t, int64_t> offsets_;  // By buffer.
  std::map<int64_t, Slot> slots_;       // By offset.
  std::vector<XlaValue> values_;
  std::vector<Change> changes_;
  uint32_t place_ = 0;  // That the trace has come to.
};

}  // namespace

std::optional<std::vector<XlaPlan>> plans_from_hlo(std::string_view serialized) {
  xla::HloProto program;
  // The assignment is the last field, so a file that is still being written lacks it or does not parse.
  if (serialized.size() > INT32_MAX ||
      !program.ParseFromArray(serialized.data(), static_cast<int>(serialized.size())) ||
      !program.has_buffer_assignment()) {
    return std::nullopt;
  }
  const xla::BufferAssignment& assignment = program.buffer_assignment();
  const Instructions instructions(program.hlo_module());
  std::vector<XlaPlan> plans;
  for (const xla::Allocation& block : assignment.buffer_allocations()) {
    if (!is_temporary_block(block)) continue;
    const bool shares_size = std::ranges::any_of(assignment.buffer_allocations(), [&](const xla::Allocation& other) {
      return other.size() == block.size() && is_argument_or_result(other);
    });
    HeapReplay heap(assignment, block, instructions);
    for (const xla::HeapTrace& trace : assignment.heap_simulator_traces()) heap.add(trace);
    // A borrower that outgrows its place moves into one block only, taken to be the first.
    for (const xla::Allocation& other : assignment.buffer_allocations()) {
      if (plans.empty() && is_updated_variable(other)) heap.add_borrowers(other);
    }
    plans.push_back({program.hlo_module().name(), block.size(), shares_size, heap.take_values()});
  }
  return plans;
}

}  // namespace mlog

#include "read/xla/hlo_reader.h"

#include <algorithm>
#include <map>

#include "read/xla/instructions.h"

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
      ++position_;
      Slot& slot = slots_[offsets_[event.buffer_id()]];
      if (event.kind() == xla::HeapTrace::Event::FREE) {
        end(slot);
      } else {
        begin(slot, *buffers_[event.buffer_id()]);
      }
    }
  }

  std::vector<XlaValue> take_values() { return std::move(values_); }

 private:
  // Buffers that are live at one offset at the same time are one value under several names.
  struct Slot {
    int64_t names = 0;
    size_t value = 0;
  };

  void begin(Slot& slot, const xla::LogicalBuffer& buffer) {
    ++slot.names;
    if (slot.names > 1) return;
    slot.value = values_.size();
    XlaValue& value = values_.emplace_back(instructions_.describe(buffer.defined_at()));
    value.bytes = buffer.size();
    value.made_at = position_;
    value.freed_at = UINT32_MAX;
  }

  void end(Slot& slot) {
    if (slot.names == 0) return;
    --slot.names;
    if (slot.names == 0) values_[slot.value].freed_at = position_;
  }

  const Instructions& instructions_;
  std::map<int64_t, const xla::LogicalBuffer*> buffers_;
  std::map<int64_t, int64_t> offsets_;  // By buffer.
  std::map<int64_t, Slot> slots_;       // By offset.
  std::vector<XlaValue> values_;
  uint32_t position_ = 0;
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
    plans.push_back({program.hlo_module().name(), block.size(), shares_size, heap.take_values()});
  }
  return plans;
}

}  // namespace mlog

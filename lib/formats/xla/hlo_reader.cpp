#include "formats/xla/hlo_reader.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "hlo.pb.h"
#include "tf/jax.h"
#include "tf/xla.h"

namespace mlog {
namespace {

namespace xla = ::memlog::xla;
using xla::Instruction;
using Metadata = Instruction::Metadata;

// A copy or a change of layout is a few instructions from the op that it serves.
constexpr size_t kMostUsersTried = 32;

bool only_renames(const xla::Instruction& instruction) {
  const std::string& opcode = instruction.opcode();
  return opcode == "bitcast" || opcode == "tuple" || opcode == "get-tuple-element";
}

// A call of cuBLAS or cuDNN returns its scratch memory too, as plain bytes after its results.
bool is_workspace(const Instruction& instruction, const xla::LogicalBuffer::Location& location) {
  const auto& parts = instruction.shape().tuple_shapes();
  if (instruction.opcode() != "custom-call" || parts.size() < 2 || location.shape_index_size() != 1) return false;
  const xla::Shape& last = *parts.rbegin();
  const Dtype dtype = dtype_from_xla(last.element_type());
  const bool is_bytes = dtype == dtype_from_xla_name("s8") || dtype == dtype_from_xla_name("u8");
  return location.shape_index(0) == parts.size() - 1 && last.dimensions_size() == 1 && is_bytes;
}

// The instructions of a compiled program, which must outlive this.
class Instructions {
 public:
  explicit Instructions(const xla::Module& module) {
    for (const auto& computation : module.computations()) computations_[computation.id()] = &computation;
    for (const auto& computation : module.computations()) {
      for (const Instruction& instruction : computation.instructions()) {
        by_id_[instruction.id()] = &instruction;
        for (const int64_t operand : instruction.operand_ids()) users_[operand].push_back(&instruction);
        // The result of a computation goes on as that of its caller.
        for (const int64_t id : instruction.called_computation_ids()) {
          if (computations_.contains(id)) users_[computations_[id]->root_id()].push_back(&instruction);
        }
      }
    }
    note_places(module);
  }

  // The names, type and shape of the value that is defined there.
  XlaValue describe(const xla::LogicalBuffer::Location& location) const {
    const auto found = by_id_.find(location.instruction_id());
    if (found == by_id_.end()) return {};
    const Instruction& instruction = *found->second;
    XlaValue value{.opcode = instruction.opcode()};
    const Metadata* own = op_of(instruction);
    if (const Metadata* op = own != nullptr ? own : first_user_of(instruction)) {
      (own != nullptr ? value.op_name : value.used_by) = op->op_name();
      value.frame = static_cast<size_t>(std::max(op->stack_frame_id(), 0));
    }
    if (is_workspace(instruction, location)) {
      value.opcode = "workspace";
      if (own != nullptr) value.used_by = std::exchange(value.op_name, {});
    }
    const xla::Shape* shape = &instruction.shape();
    for (const int64_t index : location.shape_index()) {
      if (index < 0 || index >= shape->tuple_shapes_size()) return value;
      shape = &shape->tuple_shapes(static_cast<int>(index));
    }
    value.dtype = dtype_from_xla(shape->element_type());
    if (shape->tuple_shapes().empty()) value.shape.emplace(shape->dimensions().begin(), shape->dimensions().end());
    return value;
  }

  // Where in the program's order an instruction runs, and the last one that needs its value. All that a loop or a call
  // runs has the place of that.
  uint32_t place_of(int64_t instruction) const {
    const auto found = places_.find(instruction);
    if (found == places_.end()) return 0;
    return found->second;
  }

  uint32_t place_of_last_use(int64_t instruction) const {
    const uint32_t own_place = place_of(instruction);
    uint32_t last = own_place;
    std::vector<int64_t> same_value{instruction};
    for (size_t i = 0; i < same_value.size() && i < kMostUsersTried; ++i) {
      const auto users = users_.find(same_value[i]);
      if (users == users_.end()) continue;
      for (const Instruction* user : users->second) {
        last = std::max(last, place_of(user->id()));
        if (place_of(user->id()) == own_place || only_renames(*user)) same_value.push_back(user->id());
      }
    }
    return last;
  }

  bool is_parameter(int64_t instruction) const {
    const auto found = by_id_.find(instruction);
    return found != by_id_.end() && found->second->opcode() == "parameter";
  }

 private:
  void note_places(const xla::Module& module) {
    const auto& orders = module.schedule().sequences();
    const auto order = std::find_if(orders.begin(), orders.end(),
                                    [&](const auto& each) { return each.key() == module.entry_computation_id(); });
    if (order == orders.end()) return;
    uint32_t place = 0;
    for (const int64_t outermost : order->value().instruction_ids()) {
      ++place;
      for (std::vector<int64_t> waiting{outermost}; !waiting.empty();) {
        const auto instruction = by_id_.find(waiting.back());
        waiting.pop_back();
        if (instruction == by_id_.end() || !places_.emplace(instruction->first, place).second) continue;
        for (const int64_t id : instruction->second->called_computation_ids()) {
          if (!computations_.contains(id)) continue;
          for (const Instruction& inner : computations_[id]->instructions()) waiting.push_back(inner.id());
        }
      }
    }
  }

  // A fusion without a name has that of the last op in it. Null if it has none.
  const Metadata* op_of(const Instruction& instruction) const {
    if (is_graph_node_name(instruction.metadata().op_name())) return &instruction.metadata();
    if (instruction.opcode() != "fusion" || instruction.called_computation_ids().empty()) return nullptr;
    const auto fused = computations_.find(instruction.called_computation_ids(0));
    if (fused == computations_.end()) return nullptr;
    const auto& inner = fused->second->instructions();
    const auto named = std::find_if(inner.rbegin(), inner.rend(), [](const Instruction& each) {
      return is_graph_node_name(each.metadata().op_name());
    });
    return named == inner.rend() ? nullptr : &named->metadata();
  }

  const Metadata* first_user_of(const Instruction& instruction) const {
    std::vector<const Instruction*> nearest_first{&instruction};
    for (size_t i = 0; i < nearest_first.size() && i < kMostUsersTried; ++i) {
      if (const Metadata* op = op_of(*nearest_first[i])) return op;
      const auto users = users_.find(nearest_first[i]->id());
      if (users != users_.end()) nearest_first.insert(nearest_first.end(), users->second.begin(), users->second.end());
    }
    return nullptr;
  }

  std::map<int64_t, const Instruction*> by_id_;
  std::map<int64_t, const xla::Computation*> computations_;
  std::map<int64_t, std::vector<const Instruction*>> users_;
  std::map<int64_t, uint32_t> places_;
};

bool is_temporary_block(const xla::Allocation& allocation) {
  return allocation.size() > 0 && !allocation.is_thread_local() && !allocation.is_entry_computation_parameter() &&
         !allocation.maybe_live_out() && !allocation.is_constant();
}

bool is_argument_or_result(const xla::Allocation& allocation) {
  return allocation.is_entry_computation_parameter() || allocation.maybe_live_out();
}

// Unless a function of JAX's is given its state as a donation, the new state has buffers of its own.
std::vector<const xla::Allocation*> updated_variables(const xla::HloProto& program) {
  const auto& allocations = program.buffer_assignment().buffer_allocations();
  std::set<int64_t> argument_sizes;
  for (const xla::Allocation& each : allocations) {
    if (each.is_entry_computation_parameter() && is_jax_module(program.hlo_module().name()))
      argument_sizes.insert(each.size());
  }
  std::vector<const xla::Allocation*> updated;
  for (const xla::Allocation& each : allocations) {
    if (each.maybe_live_out() && (each.is_entry_computation_parameter() || argument_sizes.contains(each.size())))
      updated.push_back(&each);
  }
  return updated;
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

void add_frames(const xla::StackFrames& index, XlaPlan& plan) {
  plan.files.assign(index.file_names().begin(), index.file_names().end());
  for (const xla::StackFrames::Frame& frame : index.stack_frames()) {
    XlaFrame& added = plan.frames.emplace_back();
    added.caller = static_cast<size_t>(std::max(frame.parent_frame_id(), 0));
    if (frame.file_location_id() < 1 || frame.file_location_id() > index.file_locations_size()) continue;
    const xla::StackFrames::Location& location = index.file_locations(frame.file_location_id() - 1);
    added.file = static_cast<size_t>(std::max(location.file_name_id(), 0));
    added.line = location.line();
  }
}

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
    if (plans.empty()) {
      for (const xla::Allocation* variable : updated_variables(program)) heap.add_borrowers(*variable);
    }
    plans.push_back({program.hlo_module().name(), block.size(), shares_size, heap.take_values()});
    add_frames(program.hlo_module().stack_frame_index(), plans.back());
  }
  return plans;
}

}  // namespace mlog

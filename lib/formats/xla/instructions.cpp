#include "formats/xla/instructions.h"

#include <algorithm>

#include "tf/xla.h"

namespace mlog {
namespace {

// A copy or a change of layout is a few instructions from the op that it serves.
constexpr size_t kMostUsersTried = 32;

bool only_renames(const ::memlog::xla::Instruction& instruction) {
  const std::string& opcode = instruction.opcode();
  return opcode == "bitcast" || opcode == "tuple" || opcode == "get-tuple-element";
}

}  // namespace

Instructions::Instructions(const ::memlog::xla::Module& module) {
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

void Instructions::note_places(const ::memlog::xla::Module& module) {
  const auto order = module.schedule().sequences().find(module.entry_computation_id());
  if (order == module.schedule().sequences().end()) return;
  uint32_t place = 0;
  for (const int64_t outermost : order->second.instruction_ids()) {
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

uint32_t Instructions::place_of(int64_t instruction) const {
  const auto found = places_.find(instruction);
  if (found == places_.end()) return 0;
  return found->second;
}

uint32_t Instructions::place_of_last_use(int64_t instruction) const {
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

bool Instructions::is_parameter(int64_t instruction) const {
  const auto found = by_id_.find(instruction);
  return found != by_id_.end() && found->second->opcode() == "parameter";
}

XlaValue Instructions::describe(const ::memlog::xla::LogicalBuffer::Location& location) const {
  const auto found = by_id_.find(location.instruction_id());
  if (found == by_id_.end()) return {};
  const Instruction& instruction = *found->second;
  XlaValue value{.op_name = op_name_of(instruction), .opcode = instruction.opcode()};
  if (value.op_name.empty()) value.used_by = first_user_of(instruction);
  const ::memlog::xla::Shape* shape = &instruction.shape();
  for (const int64_t index : location.shape_index()) {
    if (index < 0 || index >= shape->tuple_shapes_size()) return value;
    shape = &shape->tuple_shapes(static_cast<int>(index));
  }
  value.dtype = dtype_from_xla(shape->element_type());
  if (shape->tuple_shapes().empty()) value.shape.emplace(shape->dimensions().begin(), shape->dimensions().end());
  return value;
}

// A fusion without a name has that of the last op in it.
std::string Instructions::op_name_of(const Instruction& instruction) const {
  if (is_graph_node_name(instruction.metadata().op_name())) return instruction.metadata().op_name();
  if (instruction.opcode() != "fusion" || instruction.called_computation_ids().empty()) return "";
  const auto fused = computations_.find(instruction.called_computation_ids(0));
  if (fused == computations_.end()) return "";
  const auto& inner = fused->second->instructions();
  const auto named = std::find_if(inner.rbegin(), inner.rend(), [](const Instruction& each) {
    return is_graph_node_name(each.metadata().op_name());
  });
  if (named == inner.rend()) return "";
  return named->metadata().op_name();
}

std::string Instructions::first_user_of(const Instruction& instruction) const {
  std::vector<const Instruction*> nearest_first{&instruction};
  for (size_t i = 0; i < nearest_first.size() && i < kMostUsersTried; ++i) {
    if (std::string name = op_name_of(*nearest_first[i]); !name.empty()) return name;
    const auto users = users_.find(nearest_first[i]->id());
    if (users != users_.end()) nearest_first.insert(nearest_first.end(), users->second.begin(), users->second.end());
  }
  return "";
}

}  // namespace mlog

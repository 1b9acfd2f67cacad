#include "replay/xla_join.h"

#include "tf/xla.h"

namespace mlog {
namespace {

// Each retracing of a function compiles it again, and only the latest programs are still called.
constexpr size_t kMostProgramsOfOneSize = 16;

bool has_sound_values(const XlaPlan& plan) {
  Bytes sum = 0;
  for (const XlaValue& value : plan.values) {
    if (!is_valid_size(value.bytes) || value.made_at >= value.freed_at) return false;
    sum += value.bytes;
    if (!is_valid_size(sum)) return false;
  }
  return true;
}

}  // namespace

void XlaJoin::add(XlaPlan plan) {
  if (!has_sound_values(plan)) return;
  std::vector<Program>& programs = by_size_[plan.bytes];
  if (programs.size() == kMostProgramsOfOneSize) programs.erase(programs.begin());
  std::string function = function_of_module(plan.module);
  programs.push_back({std::move(plan), std::move(function)});
}

BlockId XlaJoin::find(Bytes requested, JobCode& code, JobCode::Graph* running) {
  std::vector<Program>& programs = by_size_[requested];
  for (size_t i = programs.size(); i-- > 0;) {
    Program& program = programs[i];
    JobCode::Graph* graph = code.graph_of(program.function);
    if (graph != nullptr && running != nullptr && graph != running && !running->callees.contains(graph)) continue;
    // A cluster that TensorFlow picked for XLA has the nodes of the function that it is part of.
    if (graph == nullptr) graph = running;
    if (program.block.empty()) program.block = names_.add_block(resolve(program.plan, code, graph));
    return program.block;
  }
  return {};
}

XlaBlock XlaJoin::resolve(const XlaPlan& plan, const JobCode& code, JobCode::Graph* graph) {
  XlaBlock block{plan.bytes, plan.shares_size};
  for (const XlaValue& value : plan.values) {
    const bool has_op = !value.op_name.empty();
    const KernelId node = names_.kernel(has_op ? value.op_name : value.used_by);
    Maker maker;
    if (graph != nullptr && !node.empty()) maker = code.maker_in(*graph, node);
    BlockPart part{.kernel = has_op ? node : names_.kernel(value.opcode),
                   .has_op = has_op,
                   .place = maker.place,
                   .phase = maker.phase,
                   .dtype = value.dtype,
                   .bytes = value.bytes,
                   .made_at = value.made_at,
                   .freed_at = value.freed_at,
                   .borrowed_bytes = value.borrowed_bytes};
    if (value.shape) part.shape = names_.shape(*value.shape);
    if (part.bytes > 0) block.parts.push_back(part);
  }
  block.at_peak = parts_at_peak(block.parts);
  if (total_bytes(block.at_peak) > block.bytes) return {plan.bytes, plan.shares_size};
  return block;
}

}  // namespace mlog

#include "formats/stream/agent_messages.h"

#include <algorithm>

namespace mlog {
namespace {

namespace pb = ::memlog;

// No sum of them can then overflow.
Bytes within_bounds(int64_t amount) { return std::clamp<Bytes>(amount, 0, kMaxBytes); }

LoopKind to_loop_kind(pb::Loop::Kind kind) {
  if (kind == pb::Loop::TRAIN) return LoopKind::kTrain;
  if (kind == pb::Loop::TEST) return LoopKind::kTest;
  if (kind == pb::Loop::PREDICT) return LoopKind::kPredict;
  return LoopKind::kUser;
}

fact::OpSite to_fact(const pb::OpSite& site) {
  return {site.id(), site.op(), site.source(), site.layer(), site.loop(), site.gradient(), site.optimizer()};
}

fact::Graph to_fact(const pb::Graph& message) {
  fact::Graph graph{message.function()};
  for (const pb::Graph::Node& node : message.node()) {
    graph.nodes.push_back({node.name(), node.site(), {node.callee().begin(), node.callee().end()}});
  }
  return graph;
}

fact::Loop to_fact(const pb::Loop& loop) {
  return {loop.id(), loop.parent(), loop.same_as(), to_loop_kind(loop.kind()), loop.source(), loop.in_generator()};
}

fact::HostMemory to_fact(const pb::HostMemory& memory) {
  return {within_bounds(memory.resident_bytes()), within_bounds(memory.anonymous_bytes()),
          within_bounds(memory.peak_bytes())};
}

fact::Holder to_fact(const pb::Holder& holder) {
  return {holder.scan(),
          holder.path(),
          within_bounds(holder.tensors()),
          {holder.address().begin(), holder.address().end()},
          within_bounds(holder.array_bytes())};
}

fact::Variable to_fact(const pb::Variable& variable) {
  return {variable.id(),           variable.name(),   within_bounds(variable.bytes()),
          variable.of_optimizer(), variable.source(), variable.layer()};
}

}  // namespace

std::optional<AgentFact> to_agent_fact(const pb::Record& record) {
  if (record.has_iteration()) return fact::Iteration{record.iteration().loop(), record.iteration().fetched()};
  if (record.has_host_memory()) return to_fact(record.host_memory());
  if (record.has_op_site()) return to_fact(record.op_site());
  if (record.has_graph()) return to_fact(record.graph());
  if (record.has_loop()) return to_fact(record.loop());
  if (record.has_holder()) return to_fact(record.holder());
  if (record.has_variable()) return to_fact(record.variable());
  if (record.has_variable_gone()) return fact::VariableGone{record.variable_gone().id()};
  if (record.has_batch()) return fact::Batch{within_bounds(record.batch().size())};
  if (record.has_end_of_data()) return fact::EndOfData{record.end_of_data().loop()};
  if (record.has_model_made()) return fact::ModelMade{record.model_made().source()};
  if (record.has_agent_start()) return fact::AgentStart{record.agent_start().pid(), record.agent_start().python()};
  if (record.has_hook_failure()) return fact::HookFailure{record.hook_failure().hook(), record.hook_failure().error()};
  if (record.has_log_level()) return fact::LogLevel{record.log_level().level()};
  return std::nullopt;
}

}  // namespace mlog

#include "formats/stream/agent_writer.h"

#include "base/variant.h"
#include "base/text.h"

namespace mlog {
namespace {

namespace pb = ::memlog;

pb::Loop::Kind to_message_kind(LoopKind kind) {
  switch (kind) {
    case LoopKind::kUser:
      return pb::Loop::USER_LOOP;
    case LoopKind::kTrain:
      return pb::Loop::TRAIN;
    case LoopKind::kTest:
      return pb::Loop::TEST;
    case LoopKind::kPredict:
      return pb::Loop::PREDICT;
  }
  unreachable();
}

void fill_fact(const fact::AgentStart& start, pb::Record& record) {
  record.mutable_agent_start()->set_pid(start.pid);
  record.mutable_agent_start()->set_python(valid_utf8(start.python));
}

void fill_fact(const fact::HookFailure& failure, pb::Record& record) {
  record.mutable_hook_failure()->set_hook(valid_utf8(failure.hook));
  record.mutable_hook_failure()->set_error(valid_utf8(failure.error));
}

void fill_fact(const fact::LogLevel& level, pb::Record& record) { record.mutable_log_level()->set_level(level.level); }

void fill_fact(const fact::OpSite& site, pb::Record& record) {
  pb::OpSite& message = *record.mutable_op_site();
  message.set_id(site.id);
  message.set_op(valid_utf8(site.op));
  message.set_source(valid_utf8(site.source));
  message.set_layer(valid_utf8(site.layer));
  message.set_loop(site.loop);
  message.set_gradient(site.gradient);
  message.set_optimizer(site.optimizer);
}

void fill_fact(const fact::Graph& graph, pb::Record& record) {
  record.mutable_graph()->set_function(valid_utf8(graph.function));
  for (const fact::GraphNode& node : graph.nodes) {
    pb::Graph::Node& message = *record.mutable_graph()->add_node();
    message.set_name(valid_utf8(node.name));
    message.set_site(node.site);
    for (const std::string& callee : node.callees) message.add_callee(valid_utf8(callee));
  }
}

void fill_fact(const fact::Loop& loop, pb::Record& record) {
  pb::Loop& message = *record.mutable_loop();
  message.set_id(loop.id);
  message.set_parent(loop.parent);
  message.set_same_as(loop.same_as);
  message.set_kind(to_message_kind(loop.kind));
  message.set_source(valid_utf8(loop.source));
  message.set_in_generator(loop.in_generator);
}

void fill_fact(const fact::Iteration& iteration, pb::Record& record) {
  record.mutable_iteration()->set_loop(iteration.loop);
  record.mutable_iteration()->set_fetched(iteration.fetched);
}

void fill_fact(const fact::EndOfData& end, pb::Record& record) { record.mutable_end_of_data()->set_loop(end.loop); }

void fill_fact(const fact::HostMemory& memory, pb::Record& record) {
  pb::HostMemory& message = *record.mutable_host_memory();
  message.set_resident_bytes(memory.resident);
  message.set_anonymous_bytes(memory.anonymous);
  message.set_peak_bytes(memory.peak);
}

void fill_fact(const fact::ModelMade& model, pb::Record& record) {
  record.mutable_model_made()->set_source(valid_utf8(model.source));
}

void fill_fact(const fact::Holder& holder, pb::Record& record) {
  pb::Holder& message = *record.mutable_holder();
  message.set_scan(holder.scan);
  message.set_path(valid_utf8(holder.path));
  message.set_tensors(holder.tensors);
  for (const uint64_t address : holder.addresses) message.add_address(address);
  message.set_array_bytes(holder.array_bytes);
}

void fill_fact(const fact::Variable& variable, pb::Record& record) {
  pb::Variable& message = *record.mutable_variable();
  message.set_id(variable.id);
  message.set_name(valid_utf8(variable.name));
  message.set_bytes(variable.bytes);
  message.set_of_optimizer(variable.of_optimizer);
  message.set_source(valid_utf8(variable.source));
  message.set_layer(valid_utf8(variable.layer));
}

void fill_fact(const fact::VariableGone& gone, pb::Record& record) { record.mutable_variable_gone()->set_id(gone.id); }

void fill_fact(const fact::Batch& batch, pb::Record& record) { record.mutable_batch()->set_size(batch.size); }

}  // namespace

void fill_agent_message(const AgentFact& fact, pb::Record& record) {
  std::visit([&](const auto& content) { fill_fact(content, record); }, fact);
}

}  // namespace mlog

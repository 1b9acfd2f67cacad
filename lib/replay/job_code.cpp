#include "replay/job_code.h"

#include <algorithm>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "memlog.pb.h"
#include "tf/jax.h"
#include "tf/kernels.h"
#include "tf/xla.h"

namespace mlog {
namespace {

// Real names are shorter, and lead through fewer graphs. Without both limits, a damaged stream could make the search
// take exponential time.
constexpr size_t kLongestNodeName = 1024;
constexpr int kMostGraphsTried = 64;
constexpr int kMostCallersTried = 256;

// An inlined branch or loop body is named as in "while/body/_17/inner", with any number.
std::string_view without_branch(std::string_view inner_name) {
  static const Pattern branch(R"(^(?:body|cond|then|else)/_\d+/(.*))");
  const auto rest = branch.groups<1>(inner_name);
  if (!rest) return inner_name;
  return (*rest)[0];
}

OpPhase phase_of(const ::memlog::OpSite& site, const OpTraits& traits) {
  if (traits.makes_variable) return OpPhase::kUnknown;  // It makes only the handle.
  if (site.gradient()) return OpPhase::kBackward;
  if (site.optimizer()) return OpPhase::kUpdate;
  if (python_name_of(site.op()) || !site.program().module().empty()) return OpPhase::kInFunction;
  if (traits.uses_iterator) return OpPhase::kInput;
  if (traits.updates_weights) return OpPhase::kUpdate;
  return OpPhase::kForward;
}

// Each retracing of a function compiles it again, and only the latest programs are still called.
constexpr size_t kMostProgramsOfOneSize = 16;
// Of the programs that have not yet been called. A later one is left without its parts.
constexpr size_t kMostWaitingValues = 1'000'000;
// Each call has work for every one. The smaller ones count as the rest of the block.
constexpr size_t kMostPartsOfBlock = 4096;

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

void JobCode::define(const ::memlog::OpSite& site) {
  Site known{.loop = site.loop(), .is_jaxs = site.has_program(), .id = site.id()};
  if (site.has_program()) {
    const ::memlog::OpSite::Program& program = site.program();
    known.kernel = names_.kernel(site.op());
    if (!program.module().empty()) known.graph = find_or_add_graph(program.module());
    known.traits = {.gradient = program.has_gradient(), .updates_weights = program.has_update()};
  } else if (const std::optional<std::string_view> function = python_name_of(site.op())) {
    known.kernel = names_.kernel(*function);
    known.graph = find_or_add_graph(site.op());
    known.traits = graphs_[known.graph.index].traits;
  } else {
    known.kernel = names_.kernel(site.op());
    known.traits = op_traits(site.op());
  }
  if (site.gradient()) known.traits.gradient = true;
  known.maker = {names_.place({site.source(), site.layer()}), phase_of(site, known.traits),
                 names_.callers({site.caller().begin(), site.caller().end()})};
  if (site.optimizer()) known.traits.updates_weights = true;
  if (!known.graph.empty() || !site.layer().empty()) known.traits.runs_model = true;
  if (site.id() == first_sites_.size()) first_sites_.emplace_back();
  (site.id() < first_sites_.size() ? first_sites_[site.id()] : sites_[site.id()]) = known;
}

void JobCode::define(const ::memlog::Graph& part) {
  const GraphId id = find_or_add_graph(part.function());
  for (const ::memlog::Graph::Node& node : part.node()) {
    const Site own = site(node.site());
    Node added{own.maker, {}};
    for (const std::string& name : node.callee()) added.callees.push_back(find_or_add_graph(name));
    Graph& graph = graphs_[id.index];
    graph.traits.add(own.traits);
    graph.traits.add({.gradient = kernel_traits(node.name()).gradient});
    for (const GraphId callee_id : added.callees) {
      Graph& callee = graphs_[callee_id.index];
      graph.traits.add(callee.traits);
      callee.callers.insert(id);
    }
    if (is_dataset_function(part.function())) graphs_[kDatasets.index].nodes[node.name()] = added;
    graph.nodes[node.name()] = std::move(added);
  }
  graphs_[kDatasets.index].maker_by_kernel = {};
  known_calls_.clear();
}

bool JobCode::may_call(GraphId caller, GraphId callee) {
  const auto [known, is_new] = known_calls_.try_emplace({caller, callee});
  if (is_new) known->second = search_callers(caller, callee);
  return known->second;
}

// Upwards, since a function may call thousands of others, but few lead to any one.
bool JobCode::search_callers(GraphId caller, GraphId callee) const {
  std::set<GraphId> seen{callee};
  int tries_left = kMostCallersTried;
  for (std::vector<GraphId> waiting{callee}; !waiting.empty();) {
    const std::set<GraphId>& callers = graphs_[waiting.back().index].callers;
    waiting.pop_back();
    for (const GraphId each : callers) {
      if (each == caller || --tries_left == 0) return true;
      if (seen.insert(each).second) waiting.push_back(each);
    }
  }
  return false;
}

GraphId JobCode::find_or_add_graph(const std::string& function) {
  const auto [entry, added] = graph_ids_.try_emplace(function, GraphId{static_cast<uint32_t>(graphs_.size())});
  if (added) graphs_.emplace_back().function = function;
  return entry->second;
}

GraphId JobCode::graph_of(const std::string& function) const {
  const auto found = graph_ids_.find(function);
  return found == graph_ids_.end() ? GraphId{} : found->second;
}

Maker JobCode::look_up(GraphId graph, KernelId kernel) {
  Maker maker;
  int tries_left = kMostGraphsTried;
  if (names_[kernel].size() <= kLongestNodeName) maker = find_node(graph, names_[kernel], tries_left);
  graphs_[graph.index].maker_by_kernel[kernel.index] = maker;
  return maker;
}

// An inlined node's name is that of the call, and then its own.
// NOLINTNEXTLINE(misc-no-recursion): `tries_left` bounds it.
Maker JobCode::find_node(GraphId graph, std::string_view name, int& tries_left) const {
  const auto& nodes = graphs_[graph.index].nodes;
  if (const auto node = nodes.find(name); node != nodes.end()) return node->second.maker;
  for (size_t end = name.rfind('/'); end != kNotFound && end > 0; end = name.rfind('/', end - 1)) {
    const auto call = nodes.find(name.substr(0, end));
    if (call != nodes.end()) return find_in_callees(call->second, without_branch(name.substr(end + 1)), tries_left);
  }
  return {};
}

// NOLINTNEXTLINE(misc-no-recursion)
Maker JobCode::find_in_callees(const Node& call, std::string_view inner_name, int& tries_left) const {
  for (const GraphId callee : call.callees) {
    if (tries_left == 0) break;
    --tries_left;
    Maker inner = find_node(callee, inner_name, tries_left);
    if (inner.place.empty()) continue;
    // The body of a loop's gradient is traced outside the layer that the loop belongs to.
    const bool lost_its_layer = names_[inner.place].layer.empty() && !names_[call.maker.place].layer.empty();
    if (lost_its_layer) inner = {call.maker.place, inner.phase, call.maker.callers};
    // A function does not know that the backward pass, or an optimizer, calls it.
    if (inner.phase == OpPhase::kForward) inner.phase = call.maker.phase;
    return inner;
  }
  return call.maker;
}

void XlaJoin::add(XlaPlan plan) {
  if (!has_sound_values(plan)) return;
  std::vector<Program>& programs = by_size_[plan.bytes];
  if (programs.size() == kMostProgramsOfOneSize) {
    drop_values(programs.front());
    programs.erase(programs.begin());
  }
  if (waiting_values_ + plan.values.size() > kMostWaitingValues) plan.values = std::vector<XlaValue>();
  waiting_values_ += plan.values.size();
  std::string function = function_of_module(plan.module);
  programs.push_back({std::move(plan), std::move(function)});
}

void XlaJoin::drop_values(Program& program) { waiting_values_ -= std::exchange(program.plan.values, {}).size(); }

BlockId XlaJoin::find(Bytes requested, JobCode& code, GraphId running) {
  std::vector<Program>& programs = by_size_[requested];
  for (size_t i = programs.size(); i-- > 0;) {
    Program& program = programs[i];
    GraphId graph = code.graph_of(program.function);
    if (!graph.empty() && !running.empty() && graph != running && !code.may_call(running, graph)) continue;
    // A cluster that TensorFlow picked for XLA has the nodes of the function that it is part of.
    if (graph.empty()) graph = running;
    if (program.block.empty()) program.block = names_.add_block(resolve(program.plan, code, graph));
    drop_values(program);
    return program.block;
  }
  return {};
}

XlaBlock XlaJoin::resolve(const XlaPlan& plan, JobCode& code, GraphId graph) {
  XlaBlock block{.bytes = plan.bytes, .shares_size = plan.shares_size, .is_from_cache = plan.is_from_cache};
  block.function = code.function_of(graph);
  bool has_gone_backward = false;
  for (const XlaValue& value : plan.values) {
    const KernelId node = names_.kernel(value.op_name.empty() ? value.used_by : value.op_name);
    const bool has_op = !value.op_name.empty() || (is_jax_module(plan.module) && is_jax_loop(value.used_by));
    Maker maker;
    if (is_jax_module(plan.module)) {
      maker = maker_in_jax(value, has_gone_backward);
    } else if (!graph.empty() && !node.empty()) {
      maker = code.maker_in(graph, node);
    }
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
  if (total_bytes(block.at_peak) > block.bytes) return {plan.bytes, plan.shares_size, {}, {}, false, block.function};
  block.at_peak.resize(std::min(block.at_peak.size(), kMostPartsOfBlock));
  return block;
}

// For the values in their order. What is in neither pass prepares the forward one, or applies the gradients.
Maker XlaJoin::maker_in_jax(const XlaValue& value, bool& has_gone_backward) {
  OpPhase phase = pass_of_jax_op(value.op_name.empty() ? value.used_by : value.op_name);
  if (phase == OpPhase::kBackward && !value.op_name.empty()) has_gone_backward = true;
  if (phase == OpPhase::kUnknown) phase = has_gone_backward ? OpPhase::kUpdate : OpPhase::kForward;
  return {names_.place({value.source, value.layer}), phase};
}

}  // namespace mlog

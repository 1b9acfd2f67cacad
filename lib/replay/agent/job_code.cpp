#include "replay/agent/job_code.h"

#include "base/pattern.h"
#include "base/text.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// Real names are shorter, and lead through fewer graphs. Without both limits, a damaged stream could make the search
// take exponential time.
constexpr size_t kLongestNodeName = 1024;
constexpr int kMostGraphsTried = 64;

// An inlined branch or loop body is named as in "while/body/_17/inner", with any number.
std::string_view without_branch(std::string_view inner_name) {
  static const Pattern branch(R"(^(?:body|cond|then|else)/_\d+/(.*))");
  const auto rest = branch.groups<1>(inner_name);
  if (!rest) return inner_name;
  return (*rest)[0];
}

OpPhase phase_of(const fact::OpSite& site, const OpTraits& traits) {
  if (traits.makes_variable) return OpPhase::kUnknown;  // It makes only the handle.
  if (site.gradient) return OpPhase::kBackward;
  if (site.optimizer) return OpPhase::kUpdate;
  if (python_name_of(site.op)) return OpPhase::kInFunction;
  if (traits.uses_iterator) return OpPhase::kInput;
  if (traits.updates_weights) return OpPhase::kUpdate;
  return OpPhase::kForward;
}

}  // namespace

void JobCode::define(const fact::OpSite& site) {
  Site known{.loop = site.loop};
  if (const std::optional<std::string_view> function = python_name_of(site.op)) {
    known.kernel = names_.kernel(*function);
    known.graph = &graphs_[site.op];
    known.traits = known.graph->traits;
  } else {
    known.kernel = names_.kernel(site.op);
    known.traits = op_traits(site.op);
  }
  if (site.gradient) known.traits.gradient = true;
  known.maker = {names_.place({site.source, site.layer}), phase_of(site, known.traits)};
  sites_[site.id] = known;
}

void JobCode::define(const fact::Graph& part) {
  Graph& graph = graphs_[part.function];
  for (const fact::GraphNode& node : part.nodes) {
    const Site own = site(node.site);
    Graph::Node added{own.maker, {}};
    graph.traits.add(own.traits);
    graph.traits.add({.gradient = kernel_traits(node.name).gradient});
    for (const std::string& name : node.callees) {
      const Graph& callee = graphs_[name];
      added.callees.push_back(&callee);
      graph.traits.add(callee.traits);
      if (graph.callees.insert(&callee).second) graph.callees.insert(callee.callees.begin(), callee.callees.end());
    }
    if (is_dataset_function(part.function)) datasets_.nodes[node.name] = added;
    graph.nodes[node.name] = std::move(added);
  }
  for (const auto& [kernel, maker] : datasets_.maker_by_kernel) last_look_ups_[kernel] = {};
  datasets_.maker_by_kernel.clear();
}

JobCode::Site JobCode::site(OpSiteId id) const {
  const auto found = sites_.find(id);
  if (found == sites_.end()) return {};
  return found->second;
}

JobCode::Graph* JobCode::graph_of(const std::string& function) {
  const auto found = graphs_.find(function);
  if (found == graphs_.end()) return nullptr;
  return &found->second;
}

[[gnu::noinline]] Maker JobCode::look_up(Graph& graph, KernelId kernel) const {
  const auto [entry, added] = graph.maker_by_kernel.try_emplace(kernel.index);
  int tries_left = kMostGraphsTried;
  if (added && names_[kernel].size() <= kLongestNodeName) entry.value() = find_node(graph, names_[kernel], tries_left);
  return entry->second;
}

// An inlined node's name is that of the call, and then its own.
// NOLINTNEXTLINE(misc-no-recursion): `tries_left` bounds it.
[[gnu::noinline]] Maker JobCode::find_node(const Graph& graph, std::string_view name, int& tries_left) const {
  if (const auto node = graph.nodes.find(name); node != graph.nodes.end()) return node->second.maker;
  for (size_t end = name.rfind('/'); end != kNotFound && end > 0; end = name.rfind('/', end - 1)) {
    const auto call = graph.nodes.find(name.substr(0, end));
    if (call != graph.nodes.end())
      return find_in_callees(call->second, without_branch(name.substr(end + 1)), tries_left);
  }
  return {};
}

// NOLINTNEXTLINE(misc-no-recursion)
Maker JobCode::find_in_callees(const Graph::Node& call, std::string_view inner_name, int& tries_left) const {
  for (const Graph* callee : call.callees) {
    if (tries_left == 0) break;
    --tries_left;
    Maker inner = find_node(*callee, inner_name, tries_left);
    if (inner.place.empty()) continue;
    // The body of a loop's gradient is traced outside the layer that the loop belongs to.
    const bool lost_its_layer = names_[inner.place].layer.empty() && !names_[call.maker.place].layer.empty();
    if (lost_its_layer) inner.place = call.maker.place;
    // A function does not know that the backward pass, or an optimizer, calls it.
    if (inner.phase == OpPhase::kForward) inner.phase = call.maker.phase;
    return inner;
  }
  return call.maker;
}

}  // namespace mlog

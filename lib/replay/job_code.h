// What a recording says about the job's program: the places at which ops run, the graphs of its functions, and the
// programs that XLA compiled from them. With these, a kernel's name leads to a line and a layer.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/containers.h"
#include "model/names.h"
#include "model/notice.h"
#include "model/steps.h"
#include "tf/kernels.h"

namespace memlog {
class Graph;
class OpSite;
}  // namespace memlog

namespace mlog {

using OpSiteId = uint32_t;
using GraphId = NameId<struct GraphName>;

// Where an op was written, and what it is for.
struct Maker {
  PlaceId place{};
  OpPhase phase = OpPhase::kUnknown;
  CallersId callers{};
};

class JobCode {
 public:
  struct Site {
    KernelId kernel{};  // The op's type, or the function's name in Python.
    Maker maker{};
    LoopId loop = kNoLoop;
    OpTraits traits{};
    GraphId graph{};  // Empty unless it calls a function.
    bool is_jaxs = false;
    OpSiteId id = 0;
  };

  explicit JobCode(Names& names) : names_(names), graphs_(kDatasets.index + 1) {}

  void define(const ::memlog::OpSite& site);
  void define(const ::memlog::Graph& part);

  // A blank one if the agent has not defined it.
  Site site(OpSiteId id) const {
    if (id < first_sites_.size()) return first_sites_[id];
    const auto found = sites_.find(id);
    return found == sites_.end() ? Site{} : found->second;
  }
  // Empty if the agent has not reported it.
  GraphId graph_of(const std::string& function) const;
  const std::string& function_of(GraphId graph) const { return graphs_[graph.index].function; }
  // At any depth. True if the search would be too long to rule it out.
  bool may_call(GraphId caller, GraphId callee);

  // Of the node that runs under this name. Its place is empty if there is no such node.
  Maker maker_in(GraphId graph, KernelId kernel) {
    const IntegerMap<uint32_t, Maker>& known = graphs_[graph.index].maker_by_kernel;
    const auto found = known.find(kernel.index);
    return found == known.end() ? look_up(graph, kernel) : found->second;
  }
  PlaceId place_in_datasets(KernelId kernel) { return maker_in(kDatasets, kernel).place; }

 private:
  // The nodes of all tf.data's functions, since the log does not say which one is running.
  static constexpr GraphId kDatasets{1};

  struct Node {
    Maker maker;
    std::vector<GraphId> callees;
  };

  struct Graph {
    std::string function;
    std::map<std::string, Node, std::less<>> nodes;
    OpTraits traits;
    std::set<GraphId> callers;
    IntegerMap<uint32_t, Maker> maker_by_kernel;  // What has been looked up so far.
  };

  bool search_callers(GraphId caller, GraphId callee) const;
  GraphId find_or_add_graph(const std::string& function);
  Maker look_up(GraphId graph, KernelId kernel);
  Maker find_node(GraphId graph, std::string_view name, int& tries_left) const;
  Maker find_in_callees(const Node& call, std::string_view inner_name, int& tries_left) const;

  Names& names_;
  // The agent numbers them in order. The map is for any that are not, and would cost an eager job 3%.
  std::vector<Site> first_sites_{Site{}};
  IntegerMap<OpSiteId, Site> sites_;
  std::vector<Graph> graphs_;
  std::map<std::string, GraphId> graph_ids_;
  std::map<std::pair<GraphId, GraphId>, bool> known_calls_;
};

// Finds XLA's blocks of temporaries among the buffers that are no tensors, by their exact sizes.
class XlaJoin {
 public:
  explicit XlaJoin(Names& names) : names_(names) {}

  // A plan with impossible sizes is dropped.
  void add(XlaPlan plan);
  bool has_size(Bytes requested) const { return !by_size_.empty() && by_size_.contains(requested); }
  // `running` is the function that Python waits on, if that is known. Empty if no program of it has such a block.
  BlockId find(Bytes requested, JobCode& code, GraphId running);

 private:
  struct Program {
    XlaPlan plan;
    std::string function;
    BlockId block{};  // From its first use on.
  };

  void drop_values(Program& program);
  XlaBlock resolve(const XlaPlan& plan, JobCode& code, GraphId graph);
  Maker maker_in_jax(const XlaValue& value, bool& has_gone_backward);

  Names& names_;
  IntegerMap<Bytes, std::vector<Program>> by_size_;
  size_t waiting_values_ = 0;
};

}  // namespace mlog

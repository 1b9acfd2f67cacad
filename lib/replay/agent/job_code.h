#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/containers.h"
#include "model/agent_fact.h"
#include "model/ids.h"
#include "model/names.h"
#include "tf/kernels.h"

namespace mlog {

// Where an op was written, and what it is for.
struct Maker {
  PlaceId place{};
  OpPhase phase = OpPhase::kUnknown;
};

// What the agent has said about the job's program: the places at which ops run, and the graphs of its functions.
class JobCode {
 public:
  struct Graph {
    struct Node {
      Maker maker;
      std::vector<const Graph*> callees;
    };
    std::map<std::string, Node, std::less<>> nodes;
    OpTraits traits;
    std::set<const Graph*> callees;               // At any depth.
    IntegerMap<uint32_t, Maker> maker_by_kernel;  // What has been looked up so far.
  };

  struct Site {
    KernelId kernel{};  // The op's type, or the function's name in Python.
    Maker maker{};
    LoopId loop = kNoLoop;
    OpTraits traits{};
    Graph* graph = nullptr;  // Null unless it calls a function.
  };

  explicit JobCode(Names& names) : names_(names) {}

  void define(const fact::OpSite& site);
  void define(const fact::Graph& part);

  // A blank one if the agent has not defined it.
  Site site(OpSiteId id) const;
  // Null if the agent has not reported it.
  Graph* graph_of(const std::string& function);
  // Of the node that runs under this name. Its place is empty if there is no such node.
  Maker maker_in(Graph& graph, KernelId kernel) const {
    LastLookUp& last = at_or_add(last_look_ups_, kernel);
    if (last.graph != &graph) last = {&graph, look_up(graph, kernel)};
    return last.maker;
  }
  PlaceId place_in_datasets(KernelId kernel) { return maker_in(datasets_, kernel).place; }

 private:
  // Most kernels run in one graph only.
  struct LastLookUp {
    const Graph* graph = nullptr;
    Maker maker{};
  };

  Maker look_up(Graph& graph, KernelId kernel) const;
  Maker find_node(const Graph& graph, std::string_view name, int& tries_left) const;
  Maker find_in_callees(const Graph::Node& call, std::string_view inner_name, int& tries_left) const;

  Names& names_;
  mutable std::vector<LastLookUp> last_look_ups_;  // By kernel.
  IntegerMap<OpSiteId, Site> sites_;
  std::unordered_map<std::string, Graph> graphs_;
  Graph datasets_;  // The nodes of all tf.data's functions, since the log does not say which one is running.
};

}  // namespace mlog

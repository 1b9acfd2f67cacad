#pragma once

#include <map>
#include <string>
#include <utility>

#include "replay/agent/attribution.h"
#include "replay/agent/holder_join.h"
#include "replay/agent/host_tracker.h"
#include "replay/ledger.h"
#include "replay/steps/loop_tracker.h"

namespace mlog {

// Hands each of the agent's facts to the part of a run's replay that it concerns.
class AgentReplay {
 public:
  AgentReplay(Names& names, TraitsByKernel& traits, SpanTracker& spans, Books& books, const Ledger& ledger)
      : spans_(spans), books_(books), ledger_(ledger), code_(names), attribution_(code_, traits), host_(names) {}

  bool is_present() const { return view_.has_agent; }

  // The books must stand at the fact.
  void on_fact(const AgentFact& fact);
  void on_op(const Event& event);
  // For each event on its way to the ledger.
  void annotate(Event& event);

  InsideView finish();

 private:
  using RemadeIndex = std::map<std::pair<std::string, std::string>, size_t>;

  void define(const fact::OpSite& site);
  void count(std::vector<Remade>& list, RemadeIndex& index, std::string_view name, const std::string& source) const;

  SpanTracker& spans_;
  Books& books_;
  const Ledger& ledger_;
  JobCode code_;
  Attribution attribution_;
  HostTracker host_;
  HolderJoin holders_;
  RemadeIndex function_index_;
  RemadeIndex model_index_;
  InsideView view_;
};

}  // namespace mlog

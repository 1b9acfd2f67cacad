#pragma once

#include <map>
#include <string>
#include <utility>

#include "replay/agent/attribution.h"
#include "replay/agent/holder_join.h"
#include "replay/agent/host_tracker.h"
#include "replay/ledger.h"
#include "replay/steps/loop_tracker.h"
#include "replay/xla_join.h"

namespace mlog {

// Hands each of the agent's facts to the part of a run's replay that it concerns.
class AgentReplay {
 public:
  AgentReplay(Names& names, TraitsByKernel& traits, SpanTracker& spans, Books& books, Ledger& ledger)
      : names_(names),
        traits_(traits),
        spans_(spans),
        books_(books),
        ledger_(ledger),
        code_(names),
        attribution_(code_, traits),
        host_(names) {}

  bool is_present() const { return view_.has_agent; }

  // The books must stand at the fact.
  void on_fact(const AgentFact& fact);
  void on_op(const Event& event);
  // For each event on its way to the ledger.
  void annotate(Event& event);
  // The block of XLA's that a buffer of this size may be, if it is made now.
  BlockId find_block(XlaJoin& programs, Bytes requested);

  AgentReport finish();

 private:
  using RemadeIndex = std::map<std::pair<std::string, std::string>, size_t>;

  void define(const fact::OpSite& site);
  void add(const fact::Variable& variable);
  void remove(const fact::VariableGone& gone);
  void note_batch(int64_t size);
  void note_batch_of(ShapeId fetched);
  void count(std::vector<Remade>& list, RemadeIndex& index, std::string_view name, const std::string& source) const;

  Names& names_;
  TraitsByKernel& traits_;
  SpanTracker& spans_;
  Books& books_;
  Ledger& ledger_;
  JobCode code_;
  Attribution attribution_;
  HostTracker host_;
  HolderJoin holders_;
  RemadeIndex function_index_;
  RemadeIndex model_index_;
  IntegerMap<uint32_t, size_t> variable_by_id_;
  AgentReport view_;
};

}  // namespace mlog

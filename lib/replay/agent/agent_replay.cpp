#include "replay/agent/agent_replay.h"

#include "base/overloaded.h"

namespace mlog {

void AgentReplay::on_fact(const AgentFact& fact) {
  view_.has_agent = true;
  std::visit(Overloaded{
                 [&](const fact::AgentStart& start) { view_.pid = start.pid; },
                 [&](const fact::OpSite& site) { define(site); },
                 [&](const fact::Graph& graph) { code_.define(graph); },
                 [&](const fact::Loop& loop) { spans_.loops().define(loop); },
                 [&](const fact::EndOfData& end) { spans_.loops().cancel_iteration(end.loop); },
                 [&](const fact::HostMemory& memory) { host_.on_sample(memory, books_, view_); },
                 [&](const fact::ModelMade& model) { count(view_.models, model_index_, "", model.source); },
                 [&](const fact::Holder& holder) {
                   holders_.add(holder, ledger_.live(), books_.position().time, view_.scans);
                 },
                 [](const fact::Iteration&) {},  // It is an event of its own, for the spans.
                 [](const fact::HookFailure&) {},
                 [](const fact::LogLevel&) {},
             },
             fact);
}

// Each trace of a function has a name of its own, and so a site of its own when it is first called.
void AgentReplay::define(const fact::OpSite& site) {
  code_.define(site);
  if (const std::optional<std::string_view> function = python_name_of(site.op)) {
    count(view_.traced_functions, function_index_, *function, site.source);
  }
}

void AgentReplay::count(std::vector<Remade>& list, RemadeIndex& index, std::string_view name,
                        const std::string& source) const {
  const auto [entry, added] = index.try_emplace({std::string(name), source}, list.size());
  if (added) list.push_back({std::string(name), source});
  list[entry->second].spans.push_back(spans_.current());
}

void AgentReplay::on_op(const Event& event) {
  if (event.kind == RecordKind::kOpEnd) return attribution_.end_op(event.thread);
  const JobCode::Site site = code_.site(static_cast<OpSiteId>(event.id));
  attribution_.begin_op(event.thread, site);
  spans_.loops().on_op(site.loop, site.traits, spans_.progress());
}

void AgentReplay::annotate(Event& event) {
  attribution_.apply(event);
  host_.on_event(event);
}

InsideView AgentReplay::finish() {
  view_.made_by_datasets = attribution_.made_by_datasets();
  return std::move(view_);
}

}  // namespace mlog

#include "replay/agent/agent_replay.h"

#include "base/variant.h"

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
                 [&](const fact::Variable& variable) { add(variable); },
                 [&](const fact::VariableGone& gone) { remove(gone); },
                 [&](const fact::Batch& batch) { note_batch(batch.size); },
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

void AgentReplay::add(const fact::Variable& variable) {
  variable_by_id_[variable.id] = view_.variables.size();
  view_.variables.push_back({variable.name,
                             variable.bytes,
                             variable.of_optimizer,
                             names_.place({variable.source, variable.layer}),
                             {books_.position().time}});
}

void AgentReplay::remove(const fact::VariableGone& gone) {
  const auto known = variable_by_id_.find(gone.id);
  if (known != variable_by_id_.end()) view_.variables[known->second].life.last = books_.position().time;
}

void AgentReplay::note_batch(int64_t size) {
  // Only the first steps' batches are asked for, and the loops before those may be long.
  constexpr size_t kMostBatches = 100'000;
  std::vector<SeenBatch>& batches = view_.batches;
  const bool is_first_in_span = batches.empty() || batches.back().span != spans_.current();
  if (size > 0 && is_first_in_span && batches.size() < kMostBatches) batches.push_back({spans_.current(), size});
}

void AgentReplay::count(std::vector<Remade>& list, RemadeIndex& index, std::string_view name,
                        const std::string& source) const {
  const auto [entry, added] = index.try_emplace({std::string(name), source}, list.size());
  if (added) list.push_back({std::string(name), source});
  list[entry->second].spans.push_back(spans_.current());
}

[[gnu::noinline]] void AgentReplay::on_op(const Event& event) {
  if (event.kind == RecordKind::kOpEnd) {
    attribution_.end_op(event.thread);
  } else {
    const JobCode::Site site = code_.site(static_cast<OpSiteId>(event.id));
    attribution_.begin_op(event.thread, site, books_.position().time);
    spans_.loops().on_op(site.loop, site.traits, spans_.progress());
  }
  ledger_.set_running_call(attribution_.latest_call());
}

void AgentReplay::annotate(Event& event) {
  attribution_.apply(event);
  host_.on_event(event);
  if (event.first_output && traits_[event.kernel].fetches_batch) note_batch_of(event.shape);
}

[[gnu::noinline]] void AgentReplay::note_batch_of(ShapeId fetched) {
  const std::vector<int64_t> shape = names_[fetched].value_or(std::vector<int64_t>());
  if (!shape.empty()) note_batch(shape.front());
}

[[gnu::noinline]] BlockId AgentReplay::find_block(XlaJoin& programs, Bytes requested) {
  const JobCode::Site* function = attribution_.latest_function();
  if (function != nullptr) return programs.find(requested, code_, function->graph);
  // An eager op's result may happen to have the size.
  if (attribution_.latest_call().began != kNever) return {};
  return programs.find(requested, code_, nullptr);
}

AgentReport AgentReplay::finish() {
  view_.made_by_datasets = attribution_.made_by_datasets();
  return std::move(view_);
}

}  // namespace mlog

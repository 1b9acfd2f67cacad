#include "replay/run_replay.h"

#include <algorithm>

#include "replay/steps/choice.h"
#include "replay/steps/model_building.h"

namespace mlog {
namespace {

void put_in_order_of_birth(std::span<Buffer> buffers) {
  std::ranges::sort(buffers, {}, [](const Buffer& buffer) { return std::pair(buffer.born, buffer.counted_from); });
  for (size_t i = 1; i < buffers.size(); ++i) {
    if (buffers[i - 1].born == buffers[i].born) buffers[i - 1].superseded = true;
  }
}

}  // namespace

RunReplay::RunReplay(Names& names, TraitsByKernel& traits, const StepOptions& steps, const BookOptions& books,
                     std::vector<LoggedFailure>& failures, std::deque<AgentFact>& facts, XlaJoin& programs)
    : names_(names),
      step_options_(steps),
      failures_(failures),
      facts_(facts),
      programs_(programs),
      merger_(names, *this),
      spans_(names, traits, steps),
      books_(names, books, spans_, buffers_),
      ledger_(traits, books_, buffers_),
      agent_(names, traits, spans_, books_, ledger_) {}

// Every event passes through this loop, so the stages after the merger are compiled as one.
[[gnu::flatten]] void RunReplay::on_events(std::span<Event> events) {
  for (Event& event : events) on_event(event);
}

void RunReplay::on_event(Event& event) {
  if (event.kind == RecordKind::kFailurePlace) {
    return place_failure(failures_[static_cast<size_t>(event.id)], event.allocator);
  }
  if (event.kind == RecordKind::kFactPlace) return place_fact();
  if (kernels_.is_concerned(event)) kernels_.apply(event, programs_);
  if (event.kind == RecordKind::kOpBegin || event.kind == RecordKind::kOpEnd) return agent_.on_op(event);
  ++now_;
  const SpanIndex owner = spans_.place(event, now_);
  annotate(event, owner);
  apply(event, owner);
}

void RunReplay::annotate(Event& event, SpanIndex owner) {
  const bool may_be_block = event.kind == RecordKind::kTraceAllocation && programs_.has_size(event.requested);
  const bool is_input = event.is_allocation_record() && spans_.is_in_dataset_call(event, owner);
  if (agent_.is_present()) agent_.annotate(event);
  if (may_be_block) event.block = agent_.find_block(programs_, event.requested);
  if (is_input && event.phase == OpPhase::kUnknown) event.phase = OpPhase::kInput;
}

void RunReplay::apply(const Event& event, SpanIndex owner) {
  books_.begin_event({now_, spans_.current(), owner, spans_.last_possible_step(), event.time_micros});
  ledger_.apply(event);
  books_.end_event();
}

[[gnu::noinline]] void RunReplay::place_fact() {
  if (const auto* iteration = std::get_if<fact::Iteration>(&facts_.front())) {
    ++now_;
    spans_.place(*iteration, now_);
    apply({.kind = RecordKind::kFactPlace, .time_micros = books_.position().time_micros}, spans_.current());
  }
  agent_.on_fact(facts_.front());
  facts_.pop_front();
}

[[gnu::noinline]] void RunReplay::place_failure(LoggedFailure& logged, AllocatorId allocator) {
  // Copying all live buffers for each of thousands of short dumps would be quadratic. So after the first few failures,
  // only a dump whose own length is in proportion gets them.
  constexpr int64_t kAlwaysJoined = 16;
  constexpr size_t kBuffersPerChunk = 16;
  logged.span = spans_.current();
  logged.time = now_;
  if (const auto& peak = logged.failure.peak) books_.on_reported_peak(allocator, peak->lowest(), PeakTime::kEarlier);
  if (logged.number <= kAlwaysJoined || ledger_.live().size() <= kBuffersPerChunk * logged.failure.chunks.size()) {
    logged.live = ledger_.live().live_on(allocator);
  }
}

void RunReplay::close(Accounts& accounts, Lifetimes& lifetimes, Steps& steps, AgentReport& agent) {
  spans_.finish();
  books_.close(accounts, lifetimes);
  lifetimes.buffers = buffers_.take_occupied();
  put_in_order_of_birth(lifetimes.buffers);
  steps = choose_steps(spans_.take_spans(), spans_.functions(), spans_.loops().records(), spans_.work(),
                       step_options_.step_kernel.has_value());
  agent = agent_.finish();
  steps.stretch_starts = books_.stretch_starts();
  steps.end_time = now_;
  drop_steps_of_model_building(steps, agent, names_);
}

}  // namespace mlog

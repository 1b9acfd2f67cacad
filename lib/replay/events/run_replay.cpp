#include "replay/events/run_replay.h"

#include <algorithm>
#include <new>
#include <utility>

#include "replay/steps/step_choice.h"

namespace mlog {
namespace {

// In place, like all events: see EventQueue::next_place().
void make_event(const Record& record, AllocatorId allocator, Names& names, Event& event) {
  new (&event) Event{.kind = record.kind,
                     .deferred = record.deferred,
                     .numbered = record.numbered,
                     .first_output = record.kind == RecordKind::kTensorOutput && record.output_index == 0,
                     .allocator = allocator,
                     .dtype = record.dtype,
                     .thread = record.thread,
                     .step_id = record.step_id,
                     // BFC answers -1 for a chunk that is not in use.
                     .id = std::max<int64_t>(record.allocation_id, 0),
                     .bytes = record.allocated_bytes == 0 ? record.requested_bytes : record.allocated_bytes,
                     .requested = record.requested_bytes == 0 ? record.allocated_bytes : record.requested_bytes,
                     .address = record.address,
                     .time_micros = record.time_micros};
  if (record.kind == RecordKind::kOpBegin) event.id = record.op_site;
  if (record.kind == RecordKind::kKernelBegin) event.id = names.inputs(record.inputs).index;
  if (!record.name.empty() && record.kind != RecordKind::kStep) event.kernel = names.kernel_of(record);
  // A shape is needed only where the record may describe a new buffer.
  const bool may_be_new = record.allocation_id != 0 || record.kind == RecordKind::kTensorAllocation;
  if (record.has_shape && may_be_new) event.shape = names.shape_of(record);
}

}  // namespace

[[gnu::flatten]] std::span<const Event> EventMaker::take(std::span<const Record>& records, Names& names) {
  const size_t count = std::min(records.size(), events_.size());
  Record copy;
  for (size_t i = 0; i < count; ++i) {
    const Record* record = &records[i];
    if (!record->has_fingerprints) {
      copy = *record;
      copy.take_fingerprints();
      record = &copy;
    }
    make_event(*record, allocator_of(*record, names), names, events_[i]);
  }
  records = records.subspan(count);
  return {events_.data(), count};
}

AllocatorId EventMaker::allocator_of(const Record& record, Names& names) {
  const Fingerprint fingerprint = record.fingerprints.allocator;
  if (fingerprint == 0) return {};
  if (fingerprint != last_allocator_.first) last_allocator_ = {fingerprint, names.allocator(record.allocator)};
  return last_allocator_.second;
}

RunReplay::RunReplay(Names& names, TraitsByKernel& traits, const ReplayOptions& options)
    : names_(names),
      merger_(names),
      steps_(names, traits, options.steps),
      agent_(names, traits),
      ledger_(names, traits, options.books),
      watcher_(options.books.watcher) {}

// Every record passes through this loop, and every event through that of catch_up(). Each calls dozens of tiny
// functions, so each is flattened, as are the stages' largest parts: without that, `summary` of a stream takes a third
// longer. What is rare, or grows a container, is kept out of them by `noinline`, which halves the time that they take
// to compile.
[[gnu::flatten]] std::span<const Event> RunReplay::replay(std::span<const Event> events, RunSplitter& splitter,
                                                          ProcessState& process) {
  size_t taken = 0;
  while (taken < events.size()) {
    const Event& event = events[taken++];
    ++process.records_in(family_of(event.kind));
    if (!splitter.lets_through(event)) {
      splitter.push(event);
      break;
    }
    push(event, process);
  }
  return events.subspan(taken);
}

void RunReplay::push(const Event& event, ProcessState& process) {
  merger_.push(event);
  if (merger_.has_batch()) catch_up(process);
}

[[gnu::noinline, gnu::flatten]] void RunReplay::catch_up(ProcessState& process) {
  for (std::span<Event> events = merger_.take_due(); !events.empty(); events = merger_.take_due()) {
    for (Event& event : events) take(event, process);
  }
}

void RunReplay::flush(ProcessState& process) {
  merger_.finish();
  catch_up(process);
}

void RunReplay::take(Event& event, ProcessState& process) {
  if (watcher_ != nullptr) [[unlikely]] {
    watcher_->before(event.time_micros, *this);
  }
  if (event.kind == RecordKind::kFailurePlace) {
    return place_failure(process.failures.candidates()[static_cast<size_t>(event.id)], event.allocator);
  }
  if (event.kind == RecordKind::kFactPlace) {
    place_fact(process.facts.front());
    return process.facts.pop_front();
  }
  if (event.kind == RecordKind::kTraceAllocation) event.kernel = label_for(event.requested);
  if (kernels_.is_concerned(event)) kernels_.apply(event, process.programs);
  if (event.kind == RecordKind::kOpBegin || event.kind == RecordKind::kOpEnd) {
    if (event.kind == RecordKind::kOpEnd) {
      agent_.end_op(event);
    } else if (agent_.begin_op(event, now_, steps_)) {
      pass_time();
    }
    return ledger_.set_running_call(agent_.running_call());
  }
  ++now_;
  const SpanIndex owner = steps_.place(event, now_);
  const bool is_no_tensor =
      event.kind == RecordKind::kTraceAllocation || (event.kind == RecordKind::kRawAllocation && agent_.has_seen_jax());
  const bool may_be_block = is_no_tensor && process.programs.has_size(event.requested);
  const bool is_input = event.is_allocation_record() && steps_.is_in_dataset_call(event, owner);
  if (agent_.is_present()) agent_.annotate(event, steps_.current());
  if (may_be_block) event.block = agent_.find_block(process.programs, event.requested);
  if (is_input && event.phase == OpPhase::kUnknown) event.phase = OpPhase::kInput;
  apply(event, owner);
}

void RunReplay::apply(const Event& event, SpanIndex owner) {
  ledger_.apply(event, {now_, steps_.current(), owner, steps_.last_possible_step(), event.time_micros});
  if (ledger_.books().buffers().needs_pruning()) ledger_.books().prune(steps_.possible_last_steps());
}

KernelId RunReplay::label_for(Bytes requested) {
  KernelId& label = at_or_add(labels_, requested);
  if (label.empty()) label = names_.label_by_size(requested);
  return label;
}

// For a span that has no event to begin with.
[[gnu::noinline]] void RunReplay::pass_time() {
  ++now_;
  apply({.kind = RecordKind::kFactPlace, .time_micros = ledger_.books().position().time_micros}, steps_.current());
}

// Only an iteration takes time, since it may begin a span.
[[gnu::noinline]] void RunReplay::place_fact(const AgentFact& fact) {
  if (const std::optional<Iteration> iteration = iteration_in(fact)) {
    steps_.place(*iteration, now_ + 1);
    pass_time();
  }
  PlacedFact placed{fact, now_, steps_.current()};
  agent_.on_fact(placed, steps_, ledger_.books());
  if (watcher_ != nullptr) watcher_->on_fact(placed);
}

[[gnu::noinline]] void RunReplay::place_failure(LoggedFailure& logged, AllocatorId allocator) {
  // Copying all live buffers for each of thousands of short dumps would be quadratic. So after the first few failures,
  // only a dump whose own length is in proportion gets them.
  constexpr int64_t kAlwaysJoined = 16;
  constexpr size_t kBuffersPerChunk = 16;
  Books& books = ledger_.books();
  logged.span = steps_.current();
  logged.time = now_;
  if (const auto& peak = logged.failure.peak) books.on_reported_peak(allocator, peak->lowest(), PeakTime::kEarlier);
  if (logged.number <= kAlwaysJoined ||
      books.buffers().live_count() <= kBuffersPerChunk * logged.failure.chunks.size()) {
    logged.live = books.buffers().live_on(allocator);
  }
}

void RunReplay::finish(Run& run) && {
  Books& books = ledger_.books();
  steps_.end_open_calls();
  books.prune(steps_.possible_last_steps());
  run.steps = std::move(steps_).finish();
  run.steps.stretch_starts = books.stretch_starts();
  run.steps.end_time = now_;
  std::move(books).finish(run.accounts, run.lifetimes);
  run.agent = std::move(agent_).finish();
  if (run.agent.is_snapshot) run.steps.stretch_starts.clear();  // Its order is no history.
  drop_steps_of_model_building(run.steps, run.agent, names_);
}

}  // namespace mlog

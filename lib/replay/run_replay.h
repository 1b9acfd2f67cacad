#pragma once

#include <deque>
#include <vector>

#include "model/failure.h"
#include "model/steps.h"
#include "replay/agent/agent_replay.h"
#include "replay/books/books.h"
#include "replay/ledger.h"
#include "replay/steps/span_tracker.h"
#include "replay/trace/running_kernels.h"
#include "replay/trace/trace_merger.h"

namespace mlog {

// The stages that are made anew for each run. An event is merged with the trace, placed in a span, and matched by
// the ledger, which tells the books.
class RunReplay final : private EventSink {
 public:
  RunReplay(Names& names, TraitsByKernel& traits, const StepOptions& steps, const BookOptions& books,
            std::vector<LoggedFailure>& failures, std::deque<AgentFact>& facts, XlaJoin& programs);

  void push(const Event& event) { merger_.push(event); }
  // Lets through the events that wait only to fill a batch.
  void catch_up() { merger_.catch_up(); }
  // Lets through those that are held back, too.
  void flush() { merger_.finish(); }

  int64_t overflowing_sizes() const { return ledger_.overflowing_sizes(); }
  void close(Accounts& accounts, Lifetimes& lifetimes, Steps& steps, AgentReport& agent);

 private:
  void on_events(std::span<Event> events) override;
  void on_event(Event& event);
  void annotate(Event& event, SpanIndex owner);
  void apply(const Event& event, SpanIndex owner);
  void place_fact();
  void place_failure(LoggedFailure& logged, AllocatorId allocator);

  const Names& names_;
  const StepOptions& step_options_;
  std::vector<LoggedFailure>& failures_;
  std::deque<AgentFact>& facts_;  // One for each kFactPlace that is still on its way.
  XlaJoin& programs_;
  TraceMerger merger_;
  RunningKernels kernels_;
  SpanTracker spans_;
  Slots<Buffer> buffers_;  // The live ones, and those that the books keep.
  Books books_;
  Ledger ledger_;
  AgentReplay agent_;
  Time now_ = 0;
};

}  // namespace mlog

// The replay of one run, which ties the stages together. An event is merged with the trace, placed in a span, given its
// maker, and matched by the ledger, which tells the books.
//
// No stage holds a pointer or a reference to another: each is handed what it needs, call by call. So the replay is a
// plain value, and a copy of it can be finished while the original goes on.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <span>
#include <utility>

#include "model/notice.h"
#include "model/run.h"
#include "replay/agent_replay.h"
#include "replay/events/ledger.h"
#include "replay/events/makers.h"
#include "replay/events/run_splitter.h"
#include "replay/events/trace_merger.h"
#include "replay/job_code.h"
#include "replay/replay.h"
#include "replay/replay_options.h"
#include "replay/steps/step_detector.h"
#include "tf/failure_log.h"

namespace mlog {

// What the runs of one process share.
struct ProcessState {
  XlaJoin programs;
  FailureLog failures{};
  std::deque<AgentFact> facts{};  // One for each kFactPlace that is still on its way.
  std::array<int64_t, static_cast<size_t>(RecordFamily::kReplay) + 1> records{};

  int64_t& records_in(RecordFamily family) { return records[static_cast<size_t>(family)]; }
};

// Turns records into events, a few at a time: copying one that was only just made would stall the processor.
class EventMaker {
 public:
  // Takes some of the first records. Their events last until the next call.
  std::span<const Event> take(std::span<const Record>& records, Names& names);

 private:
  AllocatorId allocator_of(const Record& record, Names& names);

  std::pair<Fingerprint, AllocatorId> last_allocator_;  // It is nearly always the next record's too.
  std::array<Event, 64> events_;
};

class RunReplay {
 public:
  RunReplay(Names& names, TraitsByKernel& traits, const ReplayOptions& options);

  // Replays the events as long as the splitter lets them through. The first that it does not is pushed into it.
  // Returns those after that one.
  std::span<const Event> replay(std::span<const Event> events, RunSplitter& splitter, ProcessState& process);
  void push(const Event& event, ProcessState& process);
  // Lets through the events that wait only to fill a batch.
  void catch_up(ProcessState& process);
  // Lets through those that are held back, too. No more may follow.
  void flush(ProcessState& process);

  void stop_observing() { ledger_.books().stop_observing(); }
  void stop_watching() { watcher_ = nullptr; }
  int64_t overflowing_sizes() const { return ledger_.overflowing_sizes(); }
  Time now() const { return now_; }
  SpanIndex span() const { return steps_.current(); }
  int64_t live_buffers() { return static_cast<int64_t>(ledger_.books().buffers().live_count()); }
  // A fold is made in three parts: as its first event comes, as the record after its last is pushed, and as that comes.
  void begin_fold(Fold& fold);
  TracedBuffers save_pools(Fold& fold) const { return merger_.save(fold); }
  void end_fold(Fold& fold, const TracedBuffers& traced);
  // After flush(). The replay goes on from the end of the fold.
  void restore(Fold fold, XlaJoin& programs);

  // After flush(). Fills in the accounts, the lifetimes, the steps and the agent's report.
  void finish(Run& run) &&;

 private:
  void take(Event& event, ProcessState& process);
  void apply(const Event& event, SpanIndex owner);
  KernelId label_for(Bytes requested);
  void pass_time();
  void place_fact(const AgentFact& fact);
  void place_failure(LoggedFailure& logged, AllocatorId allocator);

  Names& names_;
  TraceMerger merger_;
  IntegerMap<Bytes, KernelId> labels_;  // For the buffers that no record has named.
  RunningKernels kernels_;
  StepDetector steps_;
  AgentReplay agent_;
  Ledger ledger_;
  Time now_ = 0;
  ReplayWatcher* watcher_;
  // From each fold's start on: how far this replay's times and spans are ahead of those of the fold's writer.
  std::map<Time, int64_t> time_shifts_;
  std::map<int64_t, int64_t> span_shifts_;
};

}  // namespace mlog

// What a run's replay makes of the agent's reports. AgentReplay::on_fact is the one consumer of its facts: a new kind
// is a message in memlog.proto, its sender in the agent, and a line there.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/notice.h"
#include "model/run.h"
#include "replay/events/books.h"
#include "replay/events/host_tracker.h"
#include "replay/events/makers.h"
#include "replay/job_code.h"
#include "replay/steps/step_detector.h"

namespace memlog {
class Compilation;
class Holder;
class HostMemory;
class RssRise;
}  // namespace memlog

namespace mlog {

// Nothing if the fact is of another kind.
std::optional<Iteration> iteration_in(const AgentFact& fact);

// A fact with its place in the run.
struct PlacedFact {
  AgentFact fact;
  Time time = 0;
  SpanIndex span = 0;
  // A fold has these in place of what they were found from. For a holder: how many of its tensors it lists, and the
  // buffers behind them. For a walk: how many samples of its time came before it.
  int64_t sampled = 0;
  std::vector<HeldBuffer> held{};
};

class AgentReplay {
 public:
  AgentReplay(Names& names, TraitsByKernel& traits)
      : names_(names), traits_(traits), code_(names), place_finder_(traits), host_(names) {}

  bool is_present() const { return report_.has_agent; }
  bool has_seen_jax() const { return use_of_jax_ != Use::kNone; }

  // The steps and the books must stand at the fact.
  void on_fact(PlacedFact& placed, StepDetector& steps, Books& books);

  // Returns whether the op begins a span, which takes the time after `now`.
  bool begin_op(const Event& event, Time now, StepDetector& steps) {
    const JobCode::Site site = code_.site(static_cast<OpSiteId>(event.id));
    place_finder_.begin_op(event.thread, site, now);
    return steps.on_op(site.loop, site.traits, event.thread, now + 1);
  }
  void end_op(const Event& event) { place_finder_.end_op(event.thread); }
  // What Python now waits on.
  RunningCall running_call() const { return place_finder_.latest_call(); }

  // For each event on its way to the ledger.
  void annotate(Event& event, SpanIndex span) {
    place_finder_.apply(event, code_);
    host_.on_event(event);
    if (event.first_output && traits_[event.kernel].fetches_batch) note_batch_of(event.shape, span);
  }

  // The block of XLA's that a buffer of this size may be, if it is made now.
  BlockId find_block(XlaJoin& programs, Bytes requested);

  void begin_fold(Fold& fold) const;
  // All but the facts, which the watcher has gathered. restore() comes before those, and resume() after them.
  void save(Fold& fold) const;
  void restore(const Fold& fold);
  void resume(Fold& fold, XlaJoin& programs);

  AgentReport finish() &&;

 private:
  // Positions in a list of the report's, by name and source.
  using RemadeIndex = std::map<std::pair<std::string, std::string>, size_t>;

  enum class Use : uint8_t { kNone, kSome, kRunsModel, kTrains };

  struct Extent {
    uint64_t address;
    HeldBuffer buffer;
  };

  void add_host_memory(const ::memlog::HostMemory& memory, Books& books);
  void add_rss_rise(const ::memlog::RssRise& rise, Books& books);
  void add_heap_walk(PlacedFact& placed);
  void add_holder(PlacedFact& placed, Books& books);
  void find_held(const ::memlog::Holder& holder, Books& books, std::vector<HeldBuffer>& held);
  void note_framework(const JobCode::Site& site);
  void add_compilation(const ::memlog::Compilation& compilation, SpanIndex span);
  void note_batch(int64_t size, SpanIndex span);
  void note_batch_of(ShapeId fetched, SpanIndex span);
  static Remade& count_remade(std::vector<Remade>& list, RemadeIndex& index, Remade made, SpanIndex span);

  // Of a container with a bound.
  struct Contents {
    int64_t length = 0;
    int64_t tensors = 0;
    Bytes array_bytes = 0;
  };

  bool has_growing_items(const Holding& now, int64_t length);

  Names& names_;
  TraitsByKernel& traits_;
  JobCode code_;
  PlaceFinder place_finder_;
  HostTracker host_;
  std::vector<Extent> extents_;  // Of the live buffers as the current scan for holders began, by address.
  size_t buffers_scanned_ = 0;
  Bytes agents_peak_ = 0;
  Use use_of_tensorflow_ = Use::kNone;
  Use use_of_jax_ = Use::kNone;
  std::set<std::string> traces_;  // Of the functions that have been called.
  RemadeIndex function_index_;
  RemadeIndex model_index_;
  IntegerMap<uint32_t, size_t> variable_by_id_;
  std::map<std::string, Contents> containers_;  // By path, as each was when it reached its length.
  AgentReport report_;
};

}  // namespace mlog

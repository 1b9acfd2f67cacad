// A fold: what a stretch of a log came to, which a long recording stores in place of its records. Each stage of a
// replay saves its part as the stretch ends, and the same stage of another replay restores it and goes on from there.
// So the questions get the same Run from a folded recording as from the full one, and know nothing of folds.
//
// Lists over time have what is new since the fold's start. All other figures are for the whole run so far.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/run.h"
#include "replay/agent_replay.h"
#include "replay/steps/loops.h"

namespace mlog {

struct FoldedFunction {
  Function function;
  std::vector<KernelId> kernels{};
};

// One that may go on after the fold, and so is not yet known to be of any function.
struct FoldedCall {
  SpanIndex span = 0;
  std::vector<KernelId> kernels{};
  KernelId sample{};
  Bytes sample_bytes = -1;
  Work work_before{};
  Work work_by_end{};
};

// It has the counts of a LoopRecord, and the new rounds.
struct FoldedLoop {
  LoopRecord loop;
  size_t earlier_rounds = 0;  // That are still kept.
  Time end_of_earlier = 0;    // Of the last of those.
};

struct FoldedSteps {
  // A span's function is a position among the fold's.
  std::vector<Span> spans;
  std::vector<std::pair<SpanIndex, Span>> earlier_spans;  // That went on in the fold.
  std::vector<SpanNumbers::Merged> merged;
  std::vector<FoldedFunction> functions;
  std::vector<FoldedCall> open_calls;
  std::vector<FoldedLoop> loops;
  std::vector<int64_t> dataset_calls;  // The latest of tf.data's, which have no span.
  bool dataset_arguments_may_train = false;
  Progress progress;
  LoopId active_loop = kNoLoop;
  LoopId loop_of_span = kNoLoop;
  uint32_t active_thread = 0;
  // It is an overview, and only these times have lost their records.
  bool is_beside_its_records = false;
  TimeWindows folded;
};

// Of a site, or of a size.
struct FoldedLevels {
  Histories histories;
  LevelPoint lowest;  // In the last stretch.
  uint32_t longest_life_in_spans = 0;
  uint32_t longest_life_in_events = 0;
};

struct FoldedSite {
  SiteKey key;
  Bytes peak = 0;
  Time peak_time = 0;
  FoldedLevels levels{};
};

struct FoldedSize {
  AllocatorId allocator;
  SizeBand band = 0;
  FoldedLevels levels{};
};

struct FoldedAccount {
  AllocatorId allocator;
  Account account{};  // Without its overruns, which are beside it and in order.
  std::vector<std::pair<SpanIndex, Overrun>> overruns{};
  int64_t previous_id = 0;
};

struct FoldedBuffer {
  Buffer buffer;  // Its block is a position among the fold's, from 1.
  bool is_set_aside = false;
  // The rest is the trace merger's. A traced buffer of a folded pile has no address.
  bool traced = false;
  bool recorded = false;
  bool raw = false;
  bool exact = false;
  int64_t id_correction = 0;
};

inline bool is_live(const FoldedBuffer& folded) { return folded.buffer.freed == kNever; }

// Enough to find its plan again.
struct FoldedBlock {
  Bytes bytes = 0;
  std::string function;
};

struct FoldedBooks {
  std::vector<FoldedAccount> accounts;
  // All that are live at the end, all that were at the start, and those others that a report may want.
  std::vector<FoldedBuffer> buffers;
  std::vector<FoldedBuffer> guesses;  // Taken for freed, which is not yet confirmed.
  std::vector<FoldedTotal> totals;    // Of all that came and went.
  std::vector<GroupPeak> peaks;
  std::vector<FoldedBlock> blocks;
  std::vector<FoldedSite> sites;
  std::vector<FoldedSize> sizes;
  uint32_t tick = 0;
  std::vector<Time> stretch_starts;
  int64_t stretch_length = 1;
  int64_t allocations_in_stretch = 0;
  int64_t made_in_graphs = 0;
  int64_t output_in_graphs = 0;
  int64_t overflowing_sizes = 0;
  bool has_folded_piles = false;
};

struct FoldedRegion {
  uint64_t address = 0;
  Bytes bytes = 0;
  Bytes used = 0;
};

// As its trace shows it.
struct FoldedPool {
  AllocatorId allocator;
  bool traced = false;
  int64_t last_id = 0;
  int64_t allocations = 0;
  bool joins_regions = false;
  std::vector<FoldedRegion> regions{};
  std::vector<int64_t> announced_frees{};
};

// As a part of the process's RSS.
struct FoldedHostPool {
  AllocatorId allocator;
  Bytes resident = 0;
  std::vector<FoldedRegion> regions{};
};

struct FoldedOp {
  uint32_t thread = 0;
  OpSiteId site = 0;
  Time began = 0;
};

struct FoldedAgent {
  bool is_present = false;
  std::vector<PlacedFact> facts;  // A held buffer's site is a position among the fold's.
  std::vector<HostSample> samples;
  std::vector<SeenBatch> batches;
  Bytes agents_peak = 0;
  Bytes peak_rss = 0;
  Time exit_time = kNever;
  std::optional<LastRise> last_rise;
  std::vector<FoldedHostPool> pools;
  std::vector<Bytes> new_sizes;
  bool has_new_size = false;  // Since the last sample.
  std::vector<FoldedOp> running;
  std::vector<std::pair<uint32_t, bool>> threads;  // Of TensorFlow's own, with whether each works for tf.data.
  PlaceId input_place{};
  std::vector<std::pair<KernelId, PlaceId>> made_by_datasets;
  std::vector<std::string> programs_from_cache;
};

struct Fold {
  // Of the last event before it, and of its own last.
  Time start = 0;
  Time end = 0;
  SpanIndex start_span = 0;
  // Only while it is made.
  size_t samples_before = 0;
  size_t sizes_before = 0;
  std::vector<SpanIndex> calls_before;  // That were open.
  FoldedSteps steps;
  FoldedBooks books;
  std::vector<FoldedPool> pools;
  FoldedAgent agent;

  bool has_time(Time time) const { return time > start && time <= end; }
  SpanIndex end_span() const { return start_span + static_cast<SpanIndex>(steps.spans.size()); }
  // For one of the new spans.
  const Span& span(SpanIndex index) const { return steps.spans[index - start_span - 1]; }

  template <typename Use>
  void for_each_buffer(Use use) {
    for (FoldedBuffer& each : books.buffers) use(each.buffer);
    for (FoldedBuffer& each : books.guesses) use(each.buffer);
    for (FoldedTotal& each : books.totals) use(each.example);
  }
};

}  // namespace mlog

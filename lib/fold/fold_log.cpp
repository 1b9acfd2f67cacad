#include "fold/fold_log.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "fold/merge.h"
#include "memlog.pb.h"
#include "replay/fold/fold_format.h"

namespace mlog {
namespace {

// A reader takes some hundred bytes of memory for each span and sample, so there are no more, whatever the room.
constexpr int64_t kMostUnmerged = 420'000;
constexpr int64_t kMostRunsOfSteps = 32'768;
// Coarser than this, a step's events are given up before the runs get any longer.
constexpr int64_t kEnoughRunsOfSteps = 128;
// The rules for leaks compare a run's quarters.
constexpr int64_t kFewestRunsOfSteps = 64;

using Captured = std::vector<std::vector<CapturedFold>>;

struct WrittenFolds {
  std::vector<std::vector<std::vector<AgentFact>>> parts;  // By process and fold.
  Bytes size = 0;
};

WrittenFolds write_folds(Captured& captured, const Coarseness& coarseness, const Names& names) {
  WrittenFolds written;
  for (std::vector<CapturedFold>& folds : captured) {
    FoldWriter writer(names);
    FoldMerger merger(coarseness);
    written.parts.emplace_back();
    for (CapturedFold& each : folds) {
      std::optional<Fold> merged;
      if (coarseness != Coarseness{}) merged = merger.merge(each);
      const std::vector<AgentFact>& parts =
          written.parts.back().emplace_back(writer.write(merged ? *merged : each.fold));
      if (parts.empty()) return {{}, kMaxBytes};
      for (const AgentFact& part : parts) written.size += static_cast<Bytes>(part.message->ByteSizeLong());
    }
  }
  return written;
}

// From the finest on. A leak's addresses match its frees, so the steps are merged well before those are given up.
std::vector<Coarseness> coarsenesses_for(const Captured& captured, bool is_last_resort) {
  int64_t rows = 0;
  int64_t spans = 0;
  Time time = 0;
  for (const std::vector<CapturedFold>& folds : captured) {
    for (const auto& [run, fold] : folds) {
      rows += std::ssize(fold.steps.spans) + std::ssize(fold.agent.samples);
      for (const Span& span : fold.steps.spans) spans += span.count;
      time += fold.end - fold.start;
    }
  }
  std::vector<Coarseness> all;
  if (rows <= kMostUnmerged) all.emplace_back();
  const auto add = [&](int64_t runs, bool folds_piles, bool thins_levels) {
    const auto in_each = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(spans / runs + 1)));
    if (in_each > 2 || runs <= 4 * kEnoughRunsOfSteps || all.empty())
      all.push_back({in_each, time / std::max(runs, 2 * kEnoughRunsOfSteps), folds_piles, thins_levels});
  };
  for (int64_t runs = kMostRunsOfSteps; runs >= kEnoughRunsOfSteps; runs /= 2) add(runs, false, false);
  for (int64_t runs = 16 * kEnoughRunsOfSteps; runs >= kEnoughRunsOfSteps; runs /= 4) add(runs, true, false);
  for (int64_t runs = kEnoughRunsOfSteps; is_last_resort && runs >= kFewestRunsOfSteps; runs /= 2)
    add(runs, true, true);
  return all;
}

// Copies what the plan keeps, and puts the folds in the place of the rest.
class FoldingCopier final : public ItemSink {
 public:
  FoldingCopier(const Outline& outline, const FoldPlan& plan, const WrittenFolds& folds, bool keeps_chunks,
                RecordSink& sink)
      : outline_(outline),
        plan_(plan),
        folds_(folds),
        keeps_chunks_(keeps_chunks),
        sink_(sink),
        progress_(plan.processes.size()) {}

  // What is added to the file later goes on in the same process.
  void finish() { enter_process(); }

 private:
  struct Progress {
    size_t folds = 0;
    size_t runs = 1;
    RecordCounts left_out{};
    bool follows_error = false;
  };

  void on_process(size_t process) override {
    if (process == processes_seen_) {
      ++processes_seen_;
      enter_process();
    }
  }

  void enter_process() {
    if (std::exchange(written_process_, process()) != process())
      sink_.on_notice(ProcessSwitch{static_cast<uint32_t>(process() + 1)});
  }

  void write(Notice notice) {
    enter_process();
    sink_.on_notice(std::move(notice));
  }

  // Returns whether the item is folded.
  bool begin_item(OffsetRange place) {
    Progress& progress = progress_.at(process());
    const std::vector<RunOutline>& runs = outline_.processes[process()];
    for (; progress.runs < runs.size() && place.begin >= runs[progress.runs].range.begin; ++progress.runs)
      write(left_out_record({}, true));
    const OffsetRanges& ranges = plan_.processes[process()];
    return progress.folds < ranges.size() && place.begin >= ranges[progress.folds].begin;
  }

  void end_folded_item(OffsetRange place) {
    Progress& progress = progress_[process()];
    if (place.end < plan_.processes[process()][progress.folds].end) return;
    write_left_out();
    for (const AgentFact& part : folds_.parts[process()][progress.folds++]) write(part);
  }

  void write_left_out() {
    const RecordCounts counts = std::exchange(progress_[process()].left_out, {});
    if (counts.memory_records + counts.trace_events > 0) write(left_out_record(counts, false));
  }

  void on_item(const Record& record, OffsetRange place) override {
    if (begin_item(place)) {
      progress_[process()].left_out.add(record);
      return end_folded_item(place);
    }
    enter_process();
    sink_.on_record(record);
  }

  void on_item(Notice notice, OffsetRange place) override {
    const bool is_folded = begin_item(place);
    Progress& progress = progress_[process()];
    const auto* fact = std::get_if<AgentFact>(&notice);
    if (fact != nullptr && fact->message->has_left_out()) {
      progress.left_out.add(counts_in(fact->message->left_out()));
      if (!is_folded) write_left_out();
    } else if (!is_folded || !is_folded_away(notice)) {
      // What follows a dump tells whether it was a failure. Those in a fold were none, unless an error came first.
      write_left_out();
      auto* dump = std::get_if<Failure>(&notice);
      if (dump != nullptr && !std::exchange(progress.follows_error, false) && is_folded) drop_lists(*dump);
      if (dump != nullptr && !keeps_chunks_) dump->chunks.clear();
      if (std::holds_alternative<RaisedError>(notice)) progress.follows_error = true;
      write(std::move(notice));
    }
    if (is_folded) end_folded_item(place);
  }

  static void drop_lists(Failure& dump) {
    dump.chunks.clear();
    dump.bins.clear();
    dump.size_classes.clear();
    dump.history.clear();
    dump.region_starts.clear();
    dump.usage_bar.clear();
  }

  const Outline& outline_;
  const FoldPlan& plan_;
  const WrittenFolds& folds_;
  bool keeps_chunks_;
  RecordSink& sink_;
  std::vector<Progress> progress_;  // By process.
  size_t processes_seen_ = 0;
  size_t written_process_ = 0;
};

// Ends a pass that has written too much.
class SizeGuard final : public RecordSink {
 public:
  struct Exceeded {};

  explicit SizeGuard(const FoldGoal& goal)
      : most_(goal.size), output_(nullptr, goal.compression), writer_(make_record_writer(goal.format, output_)) {}

  void on_records(std::span<const Record> records) override {
    writer_->on_records(records);
    if (output_.size() > most_) throw Exceeded();
  }
  void on_notice(Notice notice) override { writer_->on_notice(std::move(notice)); }
  bool finish() {
    output_.commit();
    return output_.size() <= most_;
  }

 private:
  Bytes most_;
  Output output_;
  std::unique_ptr<RecordSink> writer_;
};

// `room` is in the bytes of a plain stream. What does not fit it is the smallest that there is. With none, even the
// failures lose their lists of chunks.
FoldedLog fold_into(Log& log, const Outline& outline, Bytes room, const FoldGoal& goal) {
  std::optional<FoldPlan> plan;
  Captured captured;
  WrittenFolds folds;
  const auto fits = [&](const WrittenFolds& written) { return plan.value().size_of_rest + written.size <= room; };
  const std::array<std::pair<Bytes, Worth>, 5> tries{{{room / 4 * 3, Worth::kMoreSteps},
                                                      {room / 2, Worth::kFirstStep},
                                                      {room / 4, Worth::kLastStep},
                                                      {room / 4, Worth::kPeak},
                                                      {0, Worth::kAlways}}};
  for (const auto& [kept, least] : tries) {
    if (FoldPlan next = plan_folds(outline, kept, least); !plan || next.processes != plan->processes) {
      plan = std::move(next);
      captured.clear();
      captured = capture_folds(log, outline, *plan);
    } else if (kept > 0) {
      continue;
    }
    const std::vector<Coarseness> all = coarsenesses_for(captured, kept == 0);
    folds = write_folds(captured, all.back(), *log.names);
    if (!fits(folds)) continue;
    for (const Coarseness& coarseness : std::span(all).first(all.size() - 1)) {
      if (WrittenFolds finer = write_folds(captured, coarseness, *log.names); fits(finer)) {
        folds = std::move(finer);
        break;
      }
    }
    break;
  }
  captured = {};
  if (folds.size == kMaxBytes) {
    throw Error("cannot fold {}: it has over {} buffers at once. Fold a shorter part of it.", log.input.name(),
                with_commas(kMostItemsInFold));
  }
  FoldedLog folded;
  folded.is_smallest = !fits(folds);
  Output output(&folded.bytes, goal.compression);
  const std::unique_ptr<RecordSink> writer = make_record_writer(goal.format, output);
  FoldingCopier copier(outline, *plan, folds, room > 0, *writer);
  folded.warnings = copy_records(log, copier);
  copier.finish();
  output.commit();
  return folded;
}

}  // namespace

bool fits_as_it_is(Log& log, const FoldGoal& goal) {
  SizeGuard guard(goal);
  try {
    copy_records(log, guard);
  } catch (const SizeGuard::Exceeded&) {
    return false;
  }
  return guard.finish();
}

FoldedLog fold_log(Log& log, const FoldGoal& goal) {
  // What the file's format, and the notices that stay, make of the room shows only once it is written.
  constexpr int kMostTries = 5;
  constexpr double kMargin = 0.9;
  constexpr double kUsualExpansion = 4;
  const Outline outline = outline_log(log);
  double room = static_cast<double>(goal.size) * (1 + kMargin) / 2;
  if (goal.format != StreamFormat::kDelimited) room /= kUsualExpansion;
  if (goal.compression != Compression::kNone) room *= kUsualExpansion;
  FoldedLog folded;
  for (int tries = 1; tries <= kMostTries; ++tries) {
    const Bytes before = std::ssize(folded.bytes);
    const bool is_last = tries == kMostTries || folded.is_smallest;
    folded = fold_into(log, outline, is_last ? 0 : to_size(room), goal);
    const Bytes size = std::ssize(folded.bytes);
    if (size <= goal.size || is_last) break;
    room *= kMargin * static_cast<double>(goal.size) / static_cast<double>(size) / (size == before ? 4 : 1);
  }
  return folded;
}

}  // namespace mlog

// Finds a log's steps and peaks, and where among its items they are.
#include <algorithm>
#include <deque>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "fold/plan.h"
#include "memlog.pb.h"
#include "peak/peak.h"
#include "replay/events/run_replay.h"

namespace mlog {
namespace {

// `forecast` replays 16, and they are all that most jobs need to warm up.
constexpr size_t kFirstStepsKept = 20;
constexpr size_t kLastStepsKept = 100;
constexpr size_t kMostPhasePeaks = 8;
// A step may be the whole run, so it can be cut at least this often.
constexpr Bytes kBytesBetweenCuts = 4 * kKiB;
// Of what follows the last step, or of a run without steps.
constexpr Bytes kMostBytesAtAnEnd = 8 * kMiB;

// A place at which a fold may begin or end.
struct Cut {
  Offset offset;
  Time time;  // Of the last event before it.
};

// Makes the wishes of one run.
class Wishes {
 public:
  Wishes(const Run& run, std::span<const Cut> cuts, RunOutline& outline)
      : run_(run), steps_(run.steps), cuts_(cuts), outline_(outline) {}

  void make() {
    add_peaks();
    for (Bytes bytes = kBytesBetweenCuts; bytes <= kMostBytesAtAnEnd; bytes *= 2) {
      const Worth worth = steps_.list.empty() && bytes < kMostBytesAtAnEnd / 64 ? Worth::kLastStep : Worth::kMoreSteps;
      const Offset after_steps = steps_.list.empty() ? 0 : range_of(own_time_of(steps_.list.size() - 1)).begin;
      add(worth, {std::max(cut_before(outline_.range.end - bytes), after_steps), outline_.range.end});
      if (steps_.list.empty()) add(worth, {outline_.range.begin, cut_before(outline_.range.begin + bytes)});
    }
    if (!steps_.list.empty()) add_first_and_last_steps();
  }

  void add_failure(Time time) {
    add(Worth::kAlways, range_of({time, time + 1}), true);
    const auto after = std::ranges::upper_bound(steps_.spans, time, {}, &Span::first);
    const auto span = static_cast<SpanIndex>(after - steps_.spans.begin() - 1);
    add(Worth::kFailure, range_of({time_around(span, time).first, time + EventQueue::kHeldEvents}));
    add(Worth::kFailure, range_of({time_around(span, time).first, time + 1}));
  }

 private:
  Offset cut_before(Offset offset) const {
    const auto after = std::ranges::upper_bound(cuts_, offset, {}, &Cut::offset);
    return after == cuts_.begin() ? outline_.range.begin : std::prev(after)->offset;
  }

  OffsetRange range_of(TimeWindow window) const {
    const auto begin = std::ranges::lower_bound(cuts_, window.first, {}, &Cut::time);
    const auto end = std::ranges::lower_bound(cuts_, window.last, {}, &Cut::time);
    return {begin == cuts_.begin() ? outline_.range.begin : std::prev(begin)->offset,
            end == cuts_.end() ? outline_.range.end : end->offset};
  }

  // Until the next one begins. What follows the last may be as long as all of them, and is no part of it.
  TimeWindow own_time_of(StepIndex step) const {
    const TimeWindow window = steps_.window_of(step);
    return window.last == kNever ? TimeWindow{window.first, steps_.spans[steps_.list[step].span].last} : window;
  }

  // The step or the iteration that a span is part of, or else the events near a time.
  TimeWindow time_around(SpanIndex span, Time time) const {
    const std::vector<SpanOutline>& spans = outline_.spans;
    SpanIndex first = span;
    SpanIndex next = span + 1;
    while (first > 0 && spans[first].series == 0) --first;
    while (next < spans.size() && spans[next].series == 0) ++next;
    if (first == 0) return {time - EventQueue::kHeldEvents, time + EventQueue::kHeldEvents};
    const Time last = next == spans.size() ? steps_.spans[first].last : steps_.spans[next].first - 1;
    return {steps_.spans[first].first, std::max(last, time)};
  }

  // What has been folded cannot be had back, so a wish that reaches into it is void, unless any part of it will do.
  void add(Worth worth, OffsetRange range, bool takes_part = false) {
    for (const OffsetRange& folded : outline_.folded) {
      if (folded.end <= range.begin || folded.begin >= range.end) continue;
      if (!takes_part) return;
      if (folded.end < range.end) {
        range.begin = folded.end;
      } else {
        range.end = folded.begin;
      }
    }
    if (range.size() > 0) outline_.wishes.push_back({worth, range});
  }

  void add_peak(Worth worth, SpanIndex span, Time time, std::optional<StepIndex> step) {
    const TimeWindow own = time_around(span, time);
    add(worth, range_of(own));
    // With the validation that follows it, as --step has it.
    const Worth beside = std::max(worth, Worth::kBesidePeak);
    const TimeWindow whole = step ? own_time_of(*step) : own;
    add(beside, range_of(whole));
    add(beside, range_of({own.first - 1, own.last + 1}));
    add(beside, range_of({own.first, own.last + EventQueue::kHeldEvents}));
    add(beside, range_of({own.first - EventQueue::kHeldEvents, own.last}));
  }

  void add_peaks() {
    std::vector<const Account*> accounts = pointers_to<Account>(run_.accounts.all);
    std::erase_if(accounts, [](const Account* account) { return account->peak.bytes == 0; });
    std::ranges::stable_sort(accounts, std::greater(), [](const Account* account) { return account->peak.bytes; });
    for (const Account* account : accounts) {
      const Worth worth = account == accounts.front() ? Worth::kPeak : Worth::kOtherPeak;
      add_peak(worth, account->peak.span, account->peak.time, peak_step(*account, steps_));
    }
    if (!accounts.empty()) add_lesser_peaks(*accounts.front());
  }

  // `check --warm-up` and `peak --phase` ask for these.
  void add_lesser_peaks(const Account& account) {
    const SpanIndex warm = steps_.list.size() > 1 ? steps_.list[1].span : 0;
    std::map<std::optional<PhaseIndex>, const Segment*> highest;
    for (const Segment& segment : account.history.segments) {
      for (const auto part : {std::optional(steps_.phases.at(segment.span)), std::optional<PhaseIndex>()}) {
        if (!part && segment.span < warm) continue;
        const Segment*& known = highest[part];
        if (known == nullptr || segment.peak > known->peak) known = &segment;
      }
    }
    std::vector<const Segment*> peaks(highest.size());
    std::ranges::transform(highest, peaks.begin(), [](const auto& each) { return each.second; });
    std::ranges::stable_sort(peaks, std::greater(), &Segment::peak);
    peaks.resize(std::min(peaks.size(), kMostPhasePeaks));
    for (const Segment* peak : peaks) {
      if (steps_.index_at(peak->span)) add_peak(Worth::kOtherPeak, peak->span, steps_.spans[peak->span].first, {});
    }
  }

  void add_first_and_last_steps() {
    const size_t count = steps_.list.size();
    add(Worth::kFirstStep, range_of(own_time_of(0)));
    add(Worth::kSetUp, range_of({0, own_time_of(0).first}));
    // A job that is killed leaves its last step unfinished.
    for (size_t back = 0; back < std::min(count, kLastStepsKept); ++back) {
      add(back < 2 ? Worth::kLastStep : Worth::kMoreSteps, range_of(own_time_of(count - 1 - back)));
      if (back > 0 && back < kFirstStepsKept)
        add(back < 3 ? Worth::kFirstStep : Worth::kMoreSteps, range_of(own_time_of(back)));
    }
  }

  const Run& run_;
  const Steps& steps_;
  std::span<const Cut> cuts_;
  RunOutline& outline_;
};

// Those of the highest peaks that nothing later comes near. One of them is the peak after any warm-up.
std::vector<SpanIndex> spans_of_spikes(const Account& account) {
  constexpr size_t kMostSpikes = 8;
  constexpr Bytes kPartsOfPlay = 20;
  std::vector<SpanIndex> spikes;
  Bytes highest = 0;
  const std::vector<Segment>& segments = account.history.segments;
  for (size_t i = segments.size(); i-- > 0;) {
    if (segments[i].peak - highest > highest / kPartsOfPlay) spikes.push_back(segments[i].span);
    highest = std::max(highest, segments[i].peak);
  }
  std::ranges::reverse(spikes);
  spikes.resize(std::min(spikes.size(), kMostSpikes));
  return spikes;
}

std::vector<SpanOutline> outline_spans(const Run& run) {
  const Steps& steps = run.steps;
  std::vector<SpanOutline> spans(steps.spans.size());
  // The rules for leaks tell the first two steps from the others, and the last one; a run may yet lose its very last.
  const auto mark_series = [&](const auto& items, uint32_t series) {
    for (size_t i = 0; i < items.size(); ++i) {
      if (items[i].span != 0) spans[items[i].span] = {series, 0, i < 3 || i + 3 >= items.size()};
    }
  };
  for (PhaseIndex phase = 0; steps.source != StepSource::kMarkers && phase < steps.phases.size(); ++phase) {
    if (steps.phases[phase].is_listed || steps.phases[phase].kind == PhaseKind::kEpochs)
      mark_series(steps.phases[phase].rounds, phase + 2);
  }
  if (steps.source != StepSource::kAgentLoop) mark_series(steps.list, 1);
  for (const Step& step : steps.list) spans[step.span].is_step = true;
  const SpanIndex first_step = steps.list.empty() ? 0 : steps.list.front().span;
  for (SpanIndex span = 0; span < spans.size(); ++span) {
    spans[span].part = 2 * steps.phases.at(span) + (span >= first_step ? 1 : 0);
    if (steps.spans[span].kind == SpanKind::kSession && steps.spans[span].step_id == kEagerStepId)
      spans[span].stands_alone = true;
  }
  for (const Account& account : run.accounts.all) {
    const SpanIndex reported = account.reported_peak.value_or(ReportedPeak{}).span.value_or(0);
    std::vector<SpanIndex> peaks = spans_of_spikes(account);
    peaks.insert(peaks.end(), {account.peak.span, account.peak.owner, account.repeatable.requested.span, reported});
    for (const SpanIndex span : peaks) {
      spans[span].stands_alone = true;
      // A peak in validation is known by the step before it.
      if (const std::optional<StepIndex> step = steps.index_at(span)) spans[steps.list[*step].span].stands_alone = true;
    }
  }
  return spans;
}

class ProcessSurvey final : public ReplayWatcher {
 public:
  explicit ProcessSurvey(const std::shared_ptr<Names>& names) : names_(names), replay_(*this, {}, names) {}

  StampedReplay& replay() { return replay_; }
  void note_fold(OffsetRange place) { folds_.push_back(place); }

  std::vector<RunOutline> finish(Offset end) {
    const Run last = std::move(replay_).finish();
    for (const LoggedFailure& logged : last.failures) {
      const auto run = static_cast<size_t>(logged.run - 1);
      const auto [first, after] = if_failed_.equal_range({run, logged.time});
      for (auto wish = first; wish != after; ++wish) runs_[run].wishes.push_back(wish->second);
    }
    for (size_t i = runs_.size(); i-- > 0;) {
      RunOutline& run = runs_[i];
      if (run.spans.empty()) run.range = {end, end};
      close(run, end);
      end = run.range.begin;
    }
    return std::move(runs_);
  }

 private:
  // The items after its last event are its own too.
  static void close(RunOutline& run, Offset end) {
    for (Wish& wish : run.wishes) {
      if (wish.range.end == run.range.end) wish.range.end = end;
    }
    run.range.end = end;
  }

  void on_run_begin(RunReplay& /*run*/) override {}
  void on_fact(const PlacedFact& /*placed*/) override {}

  void before(int64_t stamp, RunReplay& run) override {
    if (run.span() != span_ || is_at_fold_) cut();
    span_ = run.span();
    if (stamp == 0) {
      cut();
      failures_.push_back(run.now());
      cuts_next_ = true;
    }
    if (stamp <= latest_.offset) return;
    if (is_at_fold_) folded_.back().end = stamp;
    const bool follows_fold = is_at_fold_;
    latest_ = {stamp, run.now()};
    is_at_fold_ = !folds_.empty() && folds_.front().begin == stamp;
    if (is_at_fold_) {
      if (!follows_fold) folded_.push_back({stamp});
      folded_.back().end = folds_.front().end;
      folds_.pop_front();
    }
    if (std::exchange(cuts_next_, false) || follows_fold || cuts_.empty() ||
        stamp - cuts_.back().offset > kBytesBetweenCuts)
      cut();
  }

  void cut() {
    if (latest_.offset != 0 && (cuts_.empty() || cuts_.back().offset < latest_.offset)) cuts_.push_back(latest_);
  }

  void on_run_end(RunReplay& replayed) override {
    cut();
    RunOutline& outline = runs_.emplace_back();
    if (cuts_.empty()) return;
    Run run;
    run.names = names_;
    std::move(replayed).finish(run);
    outline.range = {cuts_.front().offset, is_at_fold_ ? folded_.back().end : latest_.offset + 1};
    outline.folded = std::exchange(folded_, {});
    outline.spans = outline_spans(run);
    if (!run.steps.list.empty()) outline.first_step = run.steps.list.front().span;
    // By the columns that a fold takes for its kernels, its sites and its buffers.
    outline.least_size_of_a_fold = 2 * kKiB + 64 * std::ssize(run.lifetimes.sites);
    outline.size_of_a_fold = outline.least_size_of_a_fold + 4 * std::ssize(run.lifetimes.buffers);
    outline.wishes.push_back({Worth::kAlways, {is_at_fold_ ? outline.range.end : latest_.offset, outline.range.end}});
    Wishes wishes(run, cuts_, outline);
    // Most dumps of a healthy job are no failures, which shows only at the end of the log.
    for (const Time time : std::exchange(failures_, {})) {
      const size_t known = outline.wishes.size();
      wishes.add_failure(time);
      for (const Wish& wish : std::span(outline.wishes).subspan(known))
        if_failed_.insert({{runs_.size() - 1, time}, wish});
      outline.wishes.resize(known, {});
    }
    wishes.make();
    cuts_.clear();
    latest_ = {};
    span_ = 0;
    is_at_fold_ = false;
  }

  std::shared_ptr<Names> names_;
  std::vector<RunOutline> runs_;
  std::multimap<std::pair<size_t, Time>, Wish> if_failed_;  // By run and time.
  std::deque<OffsetRange> folds_;                           // That the replay is yet to meet.
  // Of the current run.
  std::vector<Cut> cuts_;
  OffsetRanges folded_;
  std::vector<Time> failures_;
  Cut latest_{};  // Before the latest item.
  SpanIndex span_ = 0;
  bool is_at_fold_ = false;  // The latest item is a fold.
  bool cuts_next_ = false;
  StampedReplay replay_;  // Last, since it calls at once.
};

class LogSurvey final : public ItemSink {
 public:
  explicit LogSurvey(std::shared_ptr<Names> names) : names_(std::move(names)) {}

  Outline finish() {
    Outline outline;
    for (size_t i = 0; i < processes_.size(); ++i) {
      outline.processes.push_back(processes_[i].finish(ends_[i]));
      outline.size += ends_[i] - 1;
    }
    return outline;
  }

 private:
  void on_process(size_t process) override {
    if (process < processes_.size()) return;
    processes_.emplace_back(names_);
    ends_.push_back(1);
  }

  void on_item(const Record& record, OffsetRange place) override {
    ends_[process()] = place.end;
    processes_[process()].replay().add(record, place.begin);
  }

  void on_item(Notice notice, OffsetRange place) override {
    ends_[process()] = place.end;
    const auto* fact = std::get_if<AgentFact>(&notice);
    if (fact != nullptr && fact->message->has_fold()) processes_[process()].note_fold(place);
    if (!is_start_or_end(notice)) return processes_[process()].replay().add(std::move(notice), place.begin);
    for (ProcessSurvey& each : processes_) each.replay().add(notice, place.begin);
  }

  void on_end_of_batch() override { processes_[process()].replay().flush(); }

  std::shared_ptr<Names> names_;
  std::deque<ProcessSurvey> processes_;
  std::vector<Offset> ends_;
};

}  // namespace

Outline outline_log(Log& log) {
  LogSurvey survey(log.names);
  copy_records(log, survey);
  return survey.finish();
}

}  // namespace mlog

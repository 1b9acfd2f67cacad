#include "report/intervals.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "attribution/attribution.h"
#include "tf/xla.h"

namespace mlog {
namespace {

// Variables go to the oldest buffers that fit, and to leaked ones last. So of a pile of buffers that happen to have a
// variable's size, only this many need a look, beside some for each variable.
constexpr size_t kSpareContenders = 500;
constexpr size_t kContendersForEachVariable = 4;

auto all_but_count(const Interval& interval) {
  return std::tuple(interval.from, interval.until, interval.kind, interval.is_made, interval.is_freed);
}

void append_or_join(std::vector<Interval>& intervals, const Interval& interval) {
  if (!intervals.empty() && all_but_count(intervals.back()) == all_but_count(interval)) {
    intervals.back().count += interval.count;
  } else {
    intervals.push_back(interval);
  }
}

class IntervalWriter {
 public:
  IntervalWriter(const std::vector<Time>& times, Intervals& intervals) : times_(times), intervals_(intervals) {}

  void add(const Buffer& buffer, const JobVariable* variable, Time from, Time until) {
    if (first_sample_from(from) >= first_sample_from(until)) return;
    pieces_.clear();
    intervals_.attribution.add_pieces(buffer, variable, pieces_);
    for (const Piece& piece : pieces_) add_piece(piece, from, until);
  }

 private:
  void add_piece(const Piece& piece, Time from, Time until) {
    const Buffer& buffer = *piece.buffer;
    Interval interval{.from = first_sample_from(from), .until = first_sample_from(until)};
    const auto [known, added] =
        kinds_.try_emplace({buffer.kernel, buffer.later_name, buffer.place, buffer.shape, buffer.dtype.number,
                            buffer.bytes, buffer.requested, buffer.origin, piece.role, piece.variable},
                           static_cast<uint32_t>(intervals_.kinds.size()));
    if (added) intervals_.kinds.push_back(piece);
    interval.kind = known->second;
    interval.is_made = interval.from == buffer.counted_from;
    interval.is_freed = interval.until == buffer.freed && buffer.freed != kNever;
    append_or_join(intervals_.list, interval);
  }

  using KindKey =
      std::tuple<KernelId, KernelId, PlaceId, ShapeId, int32_t, Bytes, Bytes, Origin, Role, const JobVariable*>;

  Time first_sample_from(Time time) const {
    const auto first = std::ranges::lower_bound(times_, time);
    if (first == times_.end()) return kNever;
    return *first;
  }

  const std::vector<Time>& times_;
  Intervals& intervals_;
  std::map<KindKey, uint32_t> kinds_;
  std::vector<Piece> pieces_;
};

// A buffer that may hold a variable.
struct Contender {
  const Buffer* buffer;
  bool is_leaked;
  const JobVariable* variable = nullptr;
  Time since = buffer->counted_from;
};

// Goes through the samples in order, and knows which contenders are live.
class VariableSweep {
 public:
  VariableSweep(std::vector<Contender> contenders, const Attribution& attribution,
                std::span<const JobVariable> variables, IntervalWriter& writer)
      : contenders_(std::move(contenders)), attribution_(attribution), variables_(variables), writer_(writer) {
    for (Contender& contender : contenders_) {
      turns_.emplace_back(contender.buffer->counted_from, &contender);
      turns_.emplace_back(contender.buffer->freed, &contender);
    }
    for (const JobVariable& variable : variables) {
      turns_.emplace_back(variable.life.first, nullptr);
      if (variable.life.last != kNever) turns_.emplace_back(variable.life.last + 1, nullptr);
    }
    std::ranges::sort(turns_, std::greater(), &Turn::first);
  }

  void advance_to(Time time) {
    for (; !turns_.empty() && turns_.back().first <= time; turns_.pop_back()) {
      is_stale_ = true;
      Contender* contender = turns_.back().second;
      if (contender == nullptr) continue;
      const LiveKey key{contender->is_leaked, contender->buffer->born, contender};
      if (contender->buffer->live_at(time)) {
        live_.insert(key);
      } else {
        live_.erase(key);
      }
    }
  }

  bool is_stale() const { return is_stale_; }
  int64_t cost_of_matching() const { return static_cast<int64_t>(considered() + variables_.size()); }

  void match_at(Time time, bool afresh) {
    std::vector<Contender*> first_ones;
    std::vector<const Buffer*> buffers;
    for (auto next = live_.begin(); first_ones.size() < considered(); ++next) {
      first_ones.push_back(std::get<Contender*>(*next));
      buffers.push_back(first_ones.back()->buffer);
    }
    std::vector<const JobVariable*> held = attribution_.match_variables(buffers, time);
    if (!afresh) keep_old_pairs(first_ones, held);
    for (size_t i = 0; i < held.size(); ++i) {
      if (first_ones[i]->variable == held[i]) continue;
      end_interval(*first_ones[i], time);
      first_ones[i]->variable = held[i];
    }
    is_stale_ = false;
  }

  void finish() {
    for (Contender& contender : contenders_) end_interval(contender, contender.buffer->freed);
  }

 private:
  using Turn = std::pair<Time, Contender*>;  // It comes or goes; or, if it is null, a variable does.
  using LiveKey = std::tuple<bool, Time, Contender*>;

  size_t considered() const {
    return std::min(live_.size(), kContendersForEachVariable * variables_.size() + kSpareContenders);
  }

  // Variables of one size go to the buffers in order of age, so one free would move each to the next buffer. Swapping
  // them back changes no total.
  void keep_old_pairs(const std::vector<Contender*>& contenders, std::vector<const JobVariable*>& held) const {
    const auto index_of = [&](const JobVariable* variable) {
      return static_cast<size_t>(variable - variables_.data());
    };
    std::vector<std::optional<size_t>> holders(variables_.size());
    for (size_t i = 0; i < held.size(); ++i) {
      if (held[i] != nullptr) holders[index_of(held[i])] = i;
    }
    for (size_t i = 0; i < held.size(); ++i) {
      const JobVariable* old = contenders[i]->variable;
      if (old == nullptr || held[i] == nullptr) continue;
      const std::optional<size_t> other = holders[index_of(old)];
      if (!other || contenders[*other]->is_leaked != contenders[i]->is_leaked) continue;
      std::swap(holders[index_of(old)], holders[index_of(held[i])]);
      std::swap(held[i], held[*other]);
    }
  }

  void end_interval(Contender& contender, Time time) {
    writer_.add(*contender.buffer, contender.variable, contender.since, time);
    contender.since = time;
  }

  std::vector<Contender> contenders_;
  const Attribution& attribution_;
  std::span<const JobVariable> variables_;

  IntervalWriter& writer_;
  std::vector<Turn> turns_;  // The next is the last.
  std::set<LiveKey> live_;
  bool is_stale_ = false;
};

// Returns whether any sample had to go without. The effort is spread evenly, so that none lags by much.
bool match_at_samples(VariableSweep& sweep, const SampledAllocator& sampled, const std::vector<Time>& times,
                      int64_t effort) {
  std::set<Time> landmarks;
  for (const SampledWindow& window : sampled.windows) {
    landmarks.insert({window.samples.front().time, window.samples[highest_sample(window.samples)].time});
  }
  const std::vector<LevelSample>& whole_run = sampled.windows.front().samples;
  const int64_t effort_for_each = effort / std::ssize(times);
  int64_t credit = effort / 4;
  bool lags = false;
  for (const Time time : times) {
    credit += effort_for_each;
    sweep.advance_to(time);
    const bool is_landmark = landmarks.contains(time);
    if (!sweep.is_stale() && !is_landmark) continue;
    if (is_landmark || std::ranges::binary_search(whole_run, time, {}, &LevelSample::time)) {
      sweep.match_at(time, is_landmark);
    } else if (credit >= sweep.cost_of_matching()) {
      credit -= sweep.cost_of_matching();
      sweep.match_at(time, false);
    } else {
      lags = true;
    }
  }
  sweep.finish();
  return lags;
}

// Joins those that differ only in their count, and puts them in order of `from`.
void merge_intervals(std::vector<Interval>& intervals) {
  std::ranges::sort(intervals, {}, all_but_count);
  std::vector<Interval> merged;
  for (const Interval& interval : intervals) append_or_join(merged, interval);
  intervals = std::move(merged);
}

// Those that are live at any of the samples, with their times as positions among them.
std::vector<Interval> intervals_at(const std::vector<Interval>& intervals, const std::vector<LevelSample>& samples) {
  const auto position_of = [&](Time time) {
    return std::ranges::lower_bound(samples, time, {}, &LevelSample::time) - samples.begin();
  };
  const auto is_at = [&](Time position, Time time) {
    return position > 0 && position < std::ssize(samples) && samples[static_cast<size_t>(position)].time == time;
  };
  std::vector<Interval> found;
  for (const Interval& interval : intervals) {
    if (interval.from > samples.back().time) break;
    Interval placed = interval;
    placed.from = position_of(interval.from);
    placed.until = position_of(interval.until);
    if (placed.from == placed.until) continue;
    placed.is_made = interval.is_made && is_at(placed.from, interval.from);
    placed.is_freed = interval.is_freed && is_at(placed.until, interval.until);
    found.push_back(placed);
  }
  merge_intervals(found);
  return found;
}

void add_to_changes(MemoryCurve::Changes& changes, const Interval& interval, Bytes bytes_each) {
  changes[static_cast<size_t>(interval.from)] += bytes_each * interval.count;
  if (interval.until < std::ssize(changes)) changes[static_cast<size_t>(interval.until)] -= bytes_each * interval.count;
}

}  // namespace

Intervals find_intervals(const SampledAllocator& sampled, const Run& run, const RoleJudge& judge, int64_t effort) {
  std::set<Bytes> variable_sizes;
  for (const JobVariable& variable : run.agent.variables) variable_sizes.insert(variable.bytes);
  const std::vector<Time> times = sampled.sample_times();
  Intervals intervals{{run, judge}};
  IntervalWriter writer(times, intervals);
  std::vector<Contender> contenders;
  for (const Buffer& buffer : sampled.buffers) {
    const bool is_block = block_of(buffer, *run.names) != nullptr;
    if (!is_block && variable_sizes.contains(buffer.requested) && judge.may_hold_variable(buffer)) {
      contenders.push_back({&buffer, judge.is_leaked(buffer)});
    } else {
      writer.add(buffer, nullptr, buffer.counted_from, buffer.freed);
    }
  }
  VariableSweep sweep(std::move(contenders), intervals.attribution, run.agent.variables, writer);
  intervals.variables_lag = match_at_samples(sweep, sampled, times, effort);
  merge_intervals(intervals.list);
  return intervals;
}

MemoryCurve trace_curve(const Intervals& intervals, const Banding& banding, const std::vector<LevelSample>& samples,
                        size_t most_listed) {
  const MemoryCurve::Changes none(samples.size());
  MemoryCurve curve{intervals_at(intervals.list, samples), 0, {kRoles.size(), none}, {banding.band_count, none}};
  if (curve.listed.size() <= most_listed) return curve;

  const auto peak = static_cast<Time>(highest_sample(samples));
  std::ranges::stable_sort(curve.listed, std::greater(), [&](const Interval& interval) {
    return std::pair(interval.from <= peak && peak < interval.until,
                     intervals.kinds[interval.kind].buffer->bytes * interval.count);
  });
  for (const Interval& interval : std::span(curve.listed).subspan(most_listed)) {
    const Piece& piece = intervals.kinds[interval.kind];
    const Bytes requested = piece.bytes_without_padding();
    add_to_changes(curve.rest_by_band[banding.band_of_kind[interval.kind]], interval, requested);
    add_to_changes(curve.rest_by_role[static_cast<size_t>(piece.role)], interval, requested);
    add_to_changes(curve.rest_by_role[static_cast<size_t>(Role::kPadding)], interval, piece.buffer->bytes - requested);
    curve.unlisted += interval.count;
  }
  curve.listed.resize(most_listed);
  merge_intervals(curve.listed);
  return curve;
}

}  // namespace mlog

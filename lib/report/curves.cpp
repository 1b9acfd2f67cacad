#include <algorithm>
#include <map>
#include <unordered_map>

#include "answer/labels.h"
#include "base/containers.h"
#include "base/text.h"
#include "peak/words.h"
#include "report/page.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// The pieces that have one layer; or else one line; or else one kernel.
struct BandMember {
  std::string label;
  bool is_kernel = false;
  bool is_layer = false;
  size_t depth = 1;  // How many of a kernel's scopes name its band.
  double weight = 0;

  std::string_view band() const { return is_kernel ? scope_of(label, depth) : label; }
};

BandMember member_for(const Piece& piece, const Names& names) {
  const Place& place = names[piece.buffer->place];
  if (!place.layer.empty()) return {.label = place.layer, .is_layer = true};
  if (!place.source.empty()) return {.label = place.source};
  return {.label = buffer_label(*piece.buffer, names), .is_kernel = true};
}

// Its bytes at the peak, and its mean bytes: what is idle at the peak may still shape the curve.
std::vector<double> weigh_kinds(const Intervals& intervals, const std::vector<LevelSample>& run) {
  const Time peak = run[highest_sample(run)].time;
  const auto share_before = [&](Time time) {
    const auto before = std::ranges::lower_bound(run, time, {}, &LevelSample::time) - run.begin();
    return static_cast<double>(before) / static_cast<double>(run.size());
  };
  std::vector<double> weights(intervals.kinds.size());
  for (const Interval& interval : intervals.list) {
    double presence = share_before(interval.until) - share_before(interval.from);
    if (interval.from <= peak && peak < interval.until) presence += 1;
    weights[interval.kind] +=
        presence * static_cast<double>(intervals.kinds[interval.kind].bytes_without_padding() * interval.count);
  }
  return weights;
}

using Ranking = std::vector<std::pair<std::string_view, double>>;

// The heaviest, and one more than there are colours for if there are that many.
Ranking rank_bands(const std::vector<BandMember>& members) {
  std::unordered_map<std::string_view, double> weights;
  for (const BandMember& member : members) weights[member.band()] += member.weight;
  Ranking ranking(std::min(weights.size(), kMostBands + 1));
  std::partial_sort_copy(
      weights.begin(), weights.end(), ranking.begin(), ranking.end(),
      [](const auto& a, const auto& b) { return std::pair(-a.second, a.first) < std::pair(-b.second, b.first); });
  return ranking;
}

// A scope that holds much of the memory says little, as "model" does, so it is opened a level further.
void open_large_scopes(std::vector<BandMember>& members, double total) {
  constexpr double kShareThatSaysLittle = 0.4;
  constexpr int kMostOpenings = 4;
  for (int opening = 0; opening < kMostOpenings; ++opening) {
    const auto [heaviest, weight] = rank_bands(members).front();
    if (weight < total * kShareThatSaysLittle) return;
    for (BandMember& member : members) {
      if (member.band() == heaviest) ++member.depth;
    }
  }
}

// A deep model has no few layers that hold most of it. Then dense_1, dense_2 and the rest go together.
void join_numbered_layers(std::vector<BandMember>& members, double total) {
  constexpr double kLeastShareInColour = 0.5;
  double in_colour = 0;
  for (const auto& [band, weight] : rank_bands(members)) in_colour += weight;
  if (in_colour >= total * kLeastShareInColour) return;
  std::map<std::string, std::vector<BandMember*>> alike;
  for (BandMember& member : members) {
    if (member.is_layer) alike[without_numbering(member.label)].push_back(&member);
  }
  for (const auto& [name, layers] : alike) {
    if (layers.size() == 1) continue;
    for (BandMember* layer : layers) layer->label = name + " (" + count_of(std::ssize(layers), "layer") + ")";
  }
}

std::string noun_for(const std::vector<BandMember>& members) {
  if (std::ranges::any_of(members, &BandMember::is_layer)) return "layer";
  if (std::ranges::all_of(members, &BandMember::is_kernel)) return "scope";
  return "line";
}

// For each series, and each sample at which it changes: the samples since the last such, and the change.
Json sparse_changes(const std::vector<MemoryCurve::Changes>& all_series) {
  Json all = Json::array();
  for (const MemoryCurve::Changes& changes : all_series) {
    std::vector<int64_t> pairs;
    size_t last = 0;
    for (size_t i = 0; i < changes.size(); ++i) {
      if (changes[i] == 0) continue;
      pairs.insert(pairs.end(), {static_cast<int64_t>(i - last), changes[i]});
      last = i;
    }
    all.push_back(pairs);
  }
  return all;
}

std::vector<int64_t> figure_of_each(const std::vector<LevelSample>& samples, int64_t LevelSample::*figure) {
  std::vector<int64_t> figures(samples.size());
  std::ranges::transform(samples, figures.begin(), figure);
  return figures;
}

// All that is in no listed interval.
void add_rest(Json& json, const MemoryCurve& curve, const std::vector<LevelSample>& samples) {
  json["folded"] = sparse_changes({differences(figure_of_each(samples, &LevelSample::folded))}).front();
  json["rest_by_role"] = sparse_changes(curve.rest_by_role);
  json["rest_by_band"] = sparse_changes(curve.rest_by_band);
}

// A row for each kind that is listed. Its names are positions in `texts`, since many kinds have the same.
class KindTable {
 public:
  KindTable(const Intervals& intervals, const Banding& banding, const Run& run)
      : intervals_(intervals), banding_(banding), run_(run) {}

  size_t row_of(uint32_t kind) {
    const auto [row, added] = row_by_kind_.try_emplace(kind, rows_.size());
    if (added) rows_.push_back(make_row(kind));
    return row->second;
  }

  void add_to(Json& json) const {
    json["kinds"] = rows_;
    Json& texts = json["texts"] = Json::array();
    for (uint32_t i = 0; i < texts_.size(); ++i) texts.push_back(texts_[i]);
  }

 private:
  // In the order in which curves.js takes them apart.
  Json make_row(uint32_t kind) {
    const Names& names = *run_.names;
    const Piece& piece = intervals_.kinds[kind];
    const Buffer& buffer = *piece.buffer;
    std::string later;
    if (piece.variable == nullptr && !buffer.is_in_block()) later = short_kernel_name(names[buffer.later_name]);
    return Json::array({text(for_people(piece_label(piece, run_))), text(later), text(names[piece.buffer->place].layer),
                        text(names[piece.buffer->place].source), text(tensor_text(buffer.dtype, names[buffer.shape])),
                        static_cast<size_t>(piece.role), banding_.band_of_kind[kind], buffer.bytes,
                        buffer.bytes - piece.bytes_without_padding(), buffer.is_in_block() ? 1 : 0,
                        static_cast<size_t>(main_role_of(piece))});
  }

  uint32_t text(std::string_view name) { return texts_.intern(brief_name(name)); }

  const Intervals& intervals_;
  const Banding& banding_;
  const Run& run_;
  std::map<uint32_t, size_t> row_by_kind_;
  Json rows_ = Json::array();
  StringTable texts_;
};

// Five numbers for each: its kind, the samples since the one before began, its length, its count, and its flags.
std::vector<int64_t> interval_numbers(const std::vector<Interval>& listed, KindTable& kinds) {
  constexpr int64_t kMade = 1;
  constexpr int64_t kFreed = 2;
  std::vector<int64_t> numbers;
  Time last_from = 0;
  for (const Interval& interval : listed) {
    const int64_t flags = (interval.is_made ? kMade : 0) | (interval.is_freed ? kFreed : 0);
    numbers.insert(numbers.end(), {static_cast<int64_t>(kinds.row_of(interval.kind)), interval.from - last_from,
                                   interval.until - interval.from, interval.count, flags});
    last_from = interval.from;
  }
  return numbers;
}

}  // namespace

Bands choose_bands(const Intervals& intervals, const std::vector<LevelSample>& run, const Names& names) {
  if (intervals.kinds.empty()) return {};
  const std::vector<double> weights = weigh_kinds(intervals, run);
  std::vector<BandMember> members;
  std::unordered_map<std::string, size_t> member_by_label;
  std::vector<size_t> member_of_kind;
  double total = 0;
  for (size_t kind = 0; kind < weights.size(); ++kind) {
    BandMember member = member_for(intervals.kinds[kind], names);
    const auto [known, added] = member_by_label.try_emplace(member.label, members.size());
    if (added) members.push_back(std::move(member));
    member_of_kind.push_back(known->second);
    members[known->second].weight += weights[kind];
    total += weights[kind];
  }
  open_large_scopes(members, total);
  join_numbered_layers(members, total);

  Bands bands{noun_for(members), {}, {}};
  for (const auto& [band, weight] : rank_bands(members)) bands.names.emplace_back(band);
  if (bands.names.size() > kMostBands) {
    bands.names.resize(kMostBands);
    bands.names.back() = "(others)";
  }
  bands.banding.band_count = bands.names.size();
  for (const size_t member : member_of_kind) {
    const auto band = std::find(bands.names.begin(), bands.names.end() - 1, members[member].band());
    bands.banding.band_of_kind.push_back(static_cast<uint8_t>(band - bands.names.begin()));
  }
  return bands;
}

AllocatorCurves::AllocatorCurves(const Run& run, const AllocatorPlan& plan, const SampledAllocator& sampled,
                                 const RoleJudge& judge)
    : run_(run),
      plan_(plan),
      sampled_(sampled),
      intervals_(find_intervals(sampled, run, judge)),
      bands_(choose_bands(intervals_, sampled.windows.front().samples, *run.names)) {}

std::vector<Time> AllocatorCurves::failure_times(TimeWindow window) const {
  constexpr size_t kMostMarks = 20;
  std::vector<Time> times;
  for (const LoggedFailure& logged : run_.failures) {
    if (times.size() == kMostMarks) break;
    if (failed_on(logged, plan_.allocator, run_) && window.contains(logged.time)) times.push_back(logged.time);
  }
  return times;
}

Json AllocatorCurves::whole_run(size_t thinning) const {
  std::vector<LevelSample> samples = sampled_.windows.front().samples;
  if (thinning > 1) thin_samples(samples, cells_of_run(run_.steps, plan_.cells / thinning));
  const std::vector<Time> times = figure_of_each(samples, &LevelSample::time);
  Json json{{"events", samples.back().changes},
            {"times", differences(times)},
            {"steps", step_numbers_at(run_.steps, times)},
            {"phases", phases_at(run_.steps, times)},
            {"failures", failure_times({})}};
  add_rest(json, trace_curve(intervals_, bands_.banding, samples, 0), samples);
  return json;
}

Json AllocatorCurves::detailed_step(size_t position, size_t room) const {
  // With no more than this, a step takes little room whatever its names.
  constexpr size_t kLeastListed = 4;
  // A piece takes more bytes than this, so there is no point in trying more.
  constexpr size_t kBytesForEachListed = 10;
  // Names take the most room. So small buffers lose theirs before the chart loses any event.
  constexpr size_t kSamplesForEachListed = 4;
  const DetailedStep& detailed_step = plan_.detailed_steps[position];
  std::vector<LevelSample> samples = sampled_.windows[position + 1].samples;
  for (size_t listed = room / kBytesForEachListed;; listed = listed * 2 / 3) {
    const size_t most_samples = listed * kSamplesForEachListed;
    if (samples.size() > most_samples) thin_samples(samples, even_cells(detailed_step.window, most_samples));
    Json json = detailed_step_with(detailed_step, samples, listed);
    if (listed <= kLeastListed || script_text(json).size() <= room) return json;
  }
}

Json AllocatorCurves::detailed_step_with(const DetailedStep& detailed_step, const std::vector<LevelSample>& samples,
                                         size_t most_listed) const {
  const MemoryCurve curve = trace_curve(intervals_, bands_.banding, samples, most_listed);
  std::vector<int64_t> failures;
  for (const Time time : failure_times(detailed_step.window)) {
    failures.push_back(std::ranges::upper_bound(samples, time, {}, &LevelSample::time) - samples.begin() - 1);
  }
  // The first sample is from just before the step, but stands for its start.
  std::vector<Time> times = figure_of_each(samples, &LevelSample::time);
  times.front() = detailed_step.window.first;
  KindTable kinds(intervals_, bands_.banding, run_);
  Json json{{"step", or_null(run_.steps.number_of(detailed_step.step))},
            {"is_last", detailed_step.step && *detailed_step.step + 1 == run_.steps.list.size()},
            {"is_folded", !run_.steps.has_every_event(detailed_step.window)},
            {"is_chosen", detailed_step.is_chosen},
            {"has_peak", detailed_step.has_peak},
            {"has_failure", detailed_step.has_failure},
            {"is_typical", detailed_step.is_typical},
            {"variables_lag", intervals_.variables_lag},
            {"unlisted", curve.unlisted},
            {"failures", failures},
            {"phases", phases_at(run_.steps, times)},
            {"events", differences(figure_of_each(samples, &LevelSample::changes))},
            {"intervals", interval_numbers(curve.listed, kinds)}};
  kinds.add_to(json);
  add_rest(json, curve, samples);
  return json;
}

}  // namespace mlog

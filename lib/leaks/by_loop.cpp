#include "leaks/by_loop.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "tf/kernels.h"

namespace mlog {
namespace {

// A pile grows with a loop if this share of its iterations add to it.
constexpr double kShareOfRounds = 0.75;

using BuffersByRound = std::map<size_t, Buffers>;

BuffersByRound by_round(const Buffers& pile, const Phase& loop) {
  BuffersByRound rounds;
  for (const Buffer* buffer : pile) {
    if (const std::optional<size_t> round = loop.iteration_at(buffer->born)) rounds[*round].push_back(buffer);
  }
  return rounds;
}

// The buffers of the last rounds in a row that have each left as many.
Buffers equal_rises_in(Buffers alike, const Phase& loop) {
  // The last round also has the state that its last step has replaced.
  const Buffer& oldest = *alike.front();
  std::erase_if(alike, [&](const Buffer* buffer) {
    return buffer->born >= loop.rounds.back().time.first && is_freed_sooner(*buffer, oldest);
  });
  const BuffersByRound rounds = by_round(alike, loop);
  // The last may have been cut short.
  if (rounds.empty() || rounds.rbegin()->first + 2 < loop.iterations_in_rounds()) return {};
  Buffers pile;
  int64_t rises = 0;
  size_t next = rounds.rbegin()->first + 1;
  for (auto round = rounds.rbegin(); round != rounds.rend(); ++round, ++rises) {
    if (round->first != --next || round->second.size() != rounds.rbegin()->second.size()) break;
    pile.insert(pile.end(), round->second.begin(), round->second.end());
  }
  std::ranges::sort(pile);
  const auto outlives_them = [&](const Buffer* buffer) { return buffer->freed > pile.back()->born; };
  return rises >= kFewestRises && std::ranges::all_of(pile, outlives_them) ? pile : Buffers{};
}

// A pile that begins late may only have taken the place of earlier ones, in a list that is cleared or trimmed.
bool sets_new_high(const Buffers& pile, const Phase& loop, const Run& run, const RunClock& clock) {
  constexpr double kShareOfPile = 0.75;
  const Buffer& oldest = *pile.front();
  const auto of_its_size = run.lifetimes.sizes.find({oldest.allocator, size_band_of(oldest.requested)});
  if (loop.round_at(oldest.born) == 0 || !clock.counts_steps() || of_its_size == run.lifetimes.sizes.end()) return true;
  const int64_t first = clock.arrival_of(oldest);
  if (first == 0 || first >= clock.size()) return true;
  const auto seen =
      std::ranges::count_if(pile, [&](const Buffer* each) { return clock.arrival_of(*each) < clock.size(); });
  const Series level = clock.levels_of(of_its_size->second).buffers;
  const int64_t gain = level.highest(first, clock.size()) - level.highest(0, first);
  return static_cast<double>(gain) >= kShareOfPile * static_cast<double>(seen);
}

// Innermost first.
std::vector<PhaseIndex> loops_around(const Buffer& buffer, const Phases& phases) {
  const auto has_it = [&](PhaseIndex loop) { return phases[loop].round_at(buffer.born).has_value(); };
  PhaseIndex innermost = phases.at(buffer.owner);
  while (true) {
    const std::vector<PhaseIndex>& children = phases[innermost].children;
    const auto child = std::ranges::find_if(children, has_it);
    if (child == children.end()) break;
    innermost = *child;
  }
  std::vector<PhaseIndex> loops;
  for (PhaseIndex loop = innermost; loop != kNoPhase; loop = phases[loop].parent) {
    if (has_it(loop) && phases[loop].iterations > 1) loops.push_back(loop);
  }
  return loops;
}

struct Pace {
  PhaseIndex loop = kNoPhase;
  double bytes = 0;  // For each iteration.
  double share_of_rounds = 0;
};

Pace pace_in(PhaseIndex loop, const Buffers& pile, const Phases& phases) {
  const BuffersByRound rounds = by_round(pile, phases[loop]);
  if (rounds.size() < 2) return {};
  // Whole periods only: one round at either end is left out, and the first is the likelier to differ.
  Buffers later;
  for (auto round = std::next(rounds.begin()); round != rounds.end(); ++round) {
    later.insert(later.end(), round->second.begin(), round->second.end());
  }
  const auto count = static_cast<double>(rounds.rbegin()->first - rounds.begin()->first);
  return {loop, lasting_bytes(later) / count, static_cast<double>(rounds.size() - 1) / count};
}

Pace find_pace(const Buffers& pile, const Phases& phases) {
  Pace steady;
  Pace uneven;
  // A loop inside a step remembers only its latest rounds.
  for (const PhaseIndex loop : loops_around(*pile[pile.size() - std::min<size_t>(pile.size(), 2)], phases)) {
    if (steady.loop != kNoPhase && phases[loop].iterations != phases[steady.loop].iterations) break;
    const Pace pace = pace_in(loop, pile, phases);
    if (pace.share_of_rounds >= kShareOfRounds) steady = pace;
    if (uneven.loop == kNoPhase && phases[loop].is_listed) uneven = pace;
  }
  return steady.loop == kNoPhase ? uneven : steady;
}

// Its share of the steps that run in the same outermost loop. 0 if none does.
double steps_for_each_iteration(PhaseIndex loop, const Steps& steps) {
  const TimeWindow window = steps.phases[steps.phases.outermost_loop(loop)].window();
  const auto start_of = [&](const Step& step) { return steps.spans[step.span].first; };
  const auto before = [&](auto step) { return step == steps.list.end() ? steps.count() : step->ordinal; };
  const int64_t count = before(std::ranges::upper_bound(steps.list, window.last, {}, start_of)) -
                        before(std::ranges::lower_bound(steps.list, window.first, {}, start_of));
  return static_cast<double>(count) / static_cast<double>(steps.phases[loop].iterations);
}

Bytes rounded(double bytes) { return std::max<Bytes>(1, to_size(bytes)); }

void add_to_row(LeakSite& site, const Buffers& more) {
  site.buffers.insert(site.buffers.end(), more.begin(), more.end());
  std::ranges::sort(site.buffers);
  site.bytes = total_bytes(site.buffers);
}

// The phases of its program, or of its test, that train.
std::vector<const Phase*> training_beside(const Phases& phases, PhaseIndex loop) {
  std::vector<const Phase*> found;
  const PhaseIndex test = phases.test_around(loop);
  for (PhaseIndex index = test == kNoPhase ? 0 : test; index < phases.size(); ++index) {
    const Phase& phase = phases[index];
    if (phase.trains && !phase.is_scope() && phases.test_around(index) == test) found.push_back(&phase);
  }
  return found;
}

}  // namespace

void complete_piles(std::vector<LeakSite>& growing, const Run& run, const Holders& holders, KeptBuffers& kept) {
  if (run.steps.phases.empty()) return;
  std::map<std::pair<SiteIndex, std::string_view>, size_t> positions;
  std::map<std::pair<SiteIndex, Bytes>, size_t> by_size;
  std::vector<LeakSite> rows;
  for (LeakSite& site : growing) {
    const Sighting holder = holders.of_pile(site.buffers);
    size_t position = rows.size();
    if (site.gains_buffers) {
      // The last of a pile may have come after the last scan that saw its holder.
      const std::pair alike(site.typical().site, site.typical().requested);
      if (holder) position = positions.try_emplace({alike.first, holder.holding->path}, position).first->second;
      if (holder) by_size.try_emplace(alike, position);
      if (!holder && by_size.contains(alike)) position = by_size.at(alike);
    }
    if (position < rows.size()) {
      add_to_row(rows[position], site.buffers);
    } else {
      rows.push_back(std::move(site));
    }
  }
  for (const auto& [key, position] : positions) {
    LeakSite& site = rows[position];
    const std::string_view path = key.second;
    const Buffer& newest = *site.buffers.back();
    Buffers later = kept.unclaimed(kept.at(key.first));
    std::erase_if(later, [&](const Buffer* buffer) {
      const Sighting seen = holders.of_pile({buffer});
      const bool is_kept =
          buffer->freed == kNever || buffer->freed > run.agent.exit_time || (seen && seen.holding->path == path);
      return !is_kept || buffer->born < newest.born || buffer->requested != newest.requested;
    });
    kept.claim(later);
    add_to_row(site, later);
  }
  growing = std::move(rows);
}

std::vector<Buffers> claim_equal_rises(const Run& run, const Holders& holders, KeptBuffers& kept) {
  const Phases& phases = run.steps.phases;
  const Names& names = *run.names;
  const RunClock clock(run.steps);
  std::vector<Buffers> piles;
  for (PhaseIndex index = 0; index < phases.size(); ++index) {
    const Phase& loop = phases[index];
    if (!is_outer_loop(phases, index) || std::ssize(loop.rounds) < kFewestRises) continue;
    // Not by site, since each fold's model numbers its layers anew.
    std::map<std::tuple<AllocatorId, std::string_view, std::string, Bytes>, Buffers> groups;
    for (const Buffer& buffer : kept.born_in(loop.window())) {
      if (!kept.is_free_to_claim(buffer) || buffer.freed <= loop.rounds.back().time.first) continue;
      groups[{buffer.allocator, names[buffer.place].source, without_numbering(names[buffer.kernel]), buffer.requested}]
          .push_back(&buffer);
    }
    for (const auto& [key, alike] : groups) {
      Buffers pile = equal_rises_in(alike, loop);
      if (pile.empty() || !holders.of_pile(pile) || !sets_new_high(pile, loop, run, clock)) continue;
      kept.claim(pile);
      piles.push_back(std::move(pile));
    }
  }
  return piles;
}

void find_loop_and_rate(LeakSite& site, const Steps& steps) {
  const Phases& phases = steps.phases;
  if (phases.empty()) return;
  // The rate so far is by the clock that found it, whose iterations may not be steps.
  const bool has_rate_by_step = site.bytes_per_step && (site.loop == kNoPhase || phases[site.loop].gives_steps);
  Pace pace;
  if (site.gains_buffers) pace = find_pace(site.buffers, phases);
  if (pace.loop == kNoPhase) {
    pace = {site.loop, static_cast<double>(site.bytes_per_step.value_or(0))};
    if (pace.loop == kNoPhase && steps.source == StepSource::kAgentLoop) {
      pace.loop = static_cast<PhaseIndex>(phases.main_loop() - phases.all.data());
    }
  }
  site.loop = pace.loop;
  if (site.verdict() != Verdict::kGrowing || pace.loop == kNoPhase || pace.bytes == 0) return;
  site.bytes_per_iteration = rounded(pace.bytes);
  if (has_rate_by_step) return;
  const double steps_in_each = steps_for_each_iteration(pace.loop, steps);
  site.bytes_per_step = rounded(steps_in_each > 0 ? pace.bytes / steps_in_each : pace.bytes);
}

std::optional<Bytes> leak_per_step(std::span<const LeakSite* const> sites, const Phases& phases) {
  std::map<PhaseIndex, Bytes> by_loop;
  for (const LeakSite* site : sites) {
    if (!site->bytes_per_step) continue;
    Bytes& sum = by_loop[site->loop == kNoPhase ? kNoPhase : phases.outermost_loop(site->loop)];
    sum = std::min(sum + *site->bytes_per_step, kMaxBytes);
  }
  if (by_loop.empty()) return std::nullopt;
  const Bytes throughout = std::exchange(by_loop[kNoPhase], 0);
  Bytes most = 0;
  for (const auto& [loop, rate] : by_loop) most = std::max(most, rate);
  return std::min(throughout + most, kMaxBytes);
}

bool is_outer_loop(const Phases& phases, PhaseIndex loop) {
  const Phase& phase = phases[loop];
  if (phase.kind != PhaseKind::kLoop) return phase.kind == PhaseKind::kEpochs || phase.is_scope();
  const auto is_more_than_part = [&](PhaseIndex child) { return !phases[child].is_part_of_a_step; };
  return phase.is_listed && !phase.makes_variables &&
         (phase.trains || std::ranges::any_of(phase.children, is_more_than_part));
}

bool prepares_for_training(const Phases& phases, PhaseIndex loop) {
  const Phase& outermost = phases[phases.outermost_loop(loop)];
  if (outermost.trains || outermost.is_scope()) return false;
  const std::vector<const Phase*> training = training_beside(phases, loop);
  const auto follows = [&](const Phase* phase) { return phase->window().first > outermost.window().last; };
  // Between two trainings, a loop that runs a model evaluates the first.
  if (outermost.runs_model) return !training.empty() && std::ranges::all_of(training, follows);
  return std::ranges::any_of(training, follows);
}

bool is_beside_training(const Phases& phases, PhaseIndex loop) {
  return !phases[loop].trains && !phases[loop].is_scope() && !training_beside(phases, loop).empty();
}

}  // namespace mlog

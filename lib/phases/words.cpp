#include "leaks/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "answer/labels.h"
#include "base/text.h"
#include "phases/phases.h"

namespace mlog {
namespace {

Columns<PhaseRow> phase_columns(const Phases& phases) {
  using Row = PhaseRow;
  const auto indented = [&phases](const Row& row) {
    std::string marks;
    for (int level = 0; level < row.depth; ++level) marks += "> ";
    return marks + phase_name(phases[row.phase]);
  };
  const auto iterations = [&phases](const Row& row) {
    return Count{std::max<int64_t>(phases[row.phase].iterations, 1)};
  };
  const auto iterations_of_loop = [&phases](const Row& row) {
    return known_if(!phases[row.phase].rounds.empty(), Count{phases[row.phase].iterations});
  };
  return {{"name", "", [&phases](const Row& row) { return phase_name(phases[row.phase]); }},
          {"", "PHASE", indented},
          {"source", "SOURCE", [&phases](const Row& row) { return phase_source_value(phases, row.phase); }},
          {"iterations", "", iterations},
          {"", "ITERATIONS", iterations_of_loop},
          {"peak_bytes", "PEAK", [](const Row& row) { return maybe<Size>(row.peak); }},
          {"verdict", "VERDICT", [](const Row& row) { return leak_verdict_name(row.verdict); }},
          {"depth", "", [](const Row& row) { return int64_t{row.depth}; }},
          {"trains", "", [&phases](const Row& row) { return phases[row.phase].trains; }}};
}

// Those that leak and those that go highest, still in their order.
std::vector<PhaseRow> most_telling(const std::vector<PhaseRow>& rows, size_t count) {
  std::vector<size_t> order(rows.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::pair(rows[i].verdict, -rows[i].peak.value_or(0)); });
  order.resize(std::min(count, order.size()));
  std::ranges::sort(order);
  std::vector<PhaseRow> kept;
  kept.reserve(order.size());
  for (const size_t i : order) kept.push_back(rows[i]);
  return kept;
}

}  // namespace

TablePtr phases_table(const Session& session) {
  return make_table(phases_of(session), phase_columns(session.run().steps.phases));
}

void add_phases(Page& page, const Session& session) {
  constexpr size_t kPhasesOnScreen = 12;
  const Phases& phases = session.run().steps.phases;
  const std::vector<PhaseRow>& rows = phases_of(session);
  const auto is_loop = [&](const PhaseRow& row) { return !phases[row.phase].rounds.empty(); };
  if (std::ranges::count_if(rows, is_loop) < 2) return;
  page.add_table(make_table(most_telling(rows, kPhasesOnScreen), phase_columns(phases)));
  if (rows.size() <= kPhasesOnScreen) return;
  page.add_line(fmt::format("These are the worst and the highest of {}. `summary --json` lists all.",
                            count_of(std::ssize(rows), "phase")));
}

}  // namespace mlog

#include <fmt/format.h>

#include <algorithm>

#include "answer/doubt.h"
#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/words.h"
#include "session/session.h"

namespace mlog {
namespace {

std::vector<std::string> kernel_names(const LeakSite& site, const Names& names) {
  std::vector<std::string> list;
  list.reserve(site.kernels.size());
  for (const KernelId kernel : site.kernels) list.push_back(names[kernel]);
  return list;
}

Name site_name(const LeakSite& site, const Names& names) { return {names[site.kernel()], site_label(site, names)}; }

Columns<LeakSite> site_columns(const Run& run) {
  using Row = LeakSite;
  const Names& names = *run.names;
  const Accounts& accounts = run.accounts;
  Columns<Row> columns{
      {"kernel", "", [&](const Row& site) { return names[site.kernel()]; }},
      {"", "KERNEL", [&](const Row& site) { return site_name(site, names); }},
      {"allocator", allocator_heading(accounts),
       [&](const Row& site) { return allocator_name(names[site.allocator]); }},
      {"verdict", "VERDICT", [](const Row& site) { return leak_verdict_name(site.verdict()); }},
      {"buffers", "BUFFERS", [](const Row& site) { return Count{std::ssize(site.buffers)}; }, kAddsUp},
      {"bytes", "SIZE", [](const Row& site) { return Size{site.bytes}; }, kAddsUp},
      {"bytes_per_step", "PER STEP", [](const Row& site) { return maybe<SizeChange>(site.bytes_per_step); }},
      {"", "TENSOR", [&](const Row& site) { return tensor_value(names, &site.typical()); }},
      {"dtype", "", [](const Row& site) { return dtype_value(&site.typical()); }},
      {"shape", "", [&](const Row& site) { return shape_value(names, &site.typical()); }},
      {"later_name", "", [&](const Row& site) { return name_value(names, site.typical().later_name); }},
      {"released_at_step", "RELEASED IN", [](const Row& site) { return maybe<int64_t>(site.released_at_step); }},
      {"inferred", "", [](const Row& site) { return site.typical().origin == Origin::kInferred; }},
      {"kernels", "", [&](const Row& site) { return kernel_names(site, names); }},
      {"grouped_by", "", [](const Row& site) { return grouping_name(site.grouped_by); }},
      {"since_step", "", [](const Row& site) { return maybe<int64_t>(site.evidence.since_step); }},
      {"period_steps", "", [](const Row& site) { return maybe<int64_t>(site.evidence.period); }},
      {"rise_bytes", "", [](const Row& site) { return known_if(site.evidence.rises > 0, Size{site.evidence.rise}); }},
      {"evidence", "", describe_evidence},
      {"held_by", "HELD BY", [](const Row& site) { return maybe<std::string>(site.held_by); }},
      {"loop", "", [&run](const Row& site) { return phase_source_value(run.steps.phases, site.loop); }},
      {"bytes_per_iteration", "", [](const Row& site) { return maybe<SizeChange>(site.bytes_per_iteration); }},
      {"bound_bytes", "BOUND", [](const Row& site) { return maybe<Size>(site.bound); }},
  };
  return with_place(std::move(columns), [&](const Row& site) { return site.place(names); });
}

TablePtr candidate_buffers_table(const Run& run, const Leaks& leaks, const RowOptions& rows) {
  const std::span<const Buffer> all = run.lifetimes.buffers;
  const auto position = [all](const Buffer* buffer) { return static_cast<size_t>(buffer - all.data()); };
  std::vector<const Buffer*> buffers;
  std::vector<Verdict> verdicts(all.size());
  for (const LeakSite& site : leaks.sites) {
    buffers.insert(buffers.end(), site.buffers.begin(), site.buffers.end());
    for (const Buffer* buffer : site.buffers) verdicts[position(buffer)] = site.verdict();
  }
  const auto verdict = [position, verdicts = std::move(verdicts)](const Buffer* buffer) {
    return leak_verdict_name(verdicts[position(buffer)]);
  };
  Columns<const Buffer*> columns = buffer_columns(*run.names, run.steps, run.accounts);
  columns.insert(std::ranges::find(columns, "bytes", &Column<const Buffer*>::key), {"verdict", "VERDICT", verdict});
  return make_table(std::move(buffers), std::move(columns), rows);
}

Value basis_value(Basis basis) {
  switch (basis) {
    case Basis::kNone:
      return {};
    case Basis::kSteps:
      return std::string("steps");
    case Basis::kAllocations:
      return std::string("allocations");
  }
  unreachable();
}

// A line for each of the first sites that have risen, and one for all the hand-overs.
void add_evidence(Page& page, const Leaks& leaks, const Names& names) {
  constexpr size_t kMostLines = 4;
  std::vector<std::string> lines;
  for (const LeakSite& site : leaks.sites) {
    if (site.evidence.rises == 0 || site.reason == Reason::kBounded || lines.size() == kMostLines) continue;
    std::string line =
        fmt::format("{} {}.", at_place(site_label(site, names), {site.place(names).source, ""}), describe_course(site));
    if (std::ranges::count(lines, line) == 0) lines.push_back(std::move(line));
  }
  if (const auto hand_overs = std::ranges::count(leaks.sites, Reason::kHandOver, &LeakSite::reason)) {
    lines.push_back(fmt::format("At {}, new buffers only took the place of others of their size.",
                                count_of(hand_overs, "stable site")));
  }
  for (size_t i = 0; i < lines.size(); ++i) page.add({lines[i], Tone::kPlain, i > 0});
}

void add_list(Page& page, const Run& run, const Leaks& leaks, const TablePtr& list) {
  if (leaks.basis == Basis::kAllocations) page.add_line(std::string(kJudgedOverAllocations));
  page.add_table(list);
  if (const auto note = explain_unnamed(*list, run)) page.add_paragraph(*note);
  add_evidence(page, leaks, *run.names);
}

}  // namespace

TablePtr candidate_sites_table(const Run& run, const Leaks& leaks, const RowOptions& rows) {
  return make_table(leaks.sites, site_columns(run), rows);
}

void explain_candidates(Page& page, const Run& run, const Leaks& leaks, size_t on_screen) {
  const auto stable = std::ranges::find(leaks.sites, Verdict::kStable, &LeakSite::verdict);
  add_list(page, run, leaks,
           make_table(std::vector(leaks.sites.begin(), stable), site_columns(run), {.on_screen = on_screen}));
  if (stable == leaks.sites.end()) return;
  Bytes bytes = 0;
  for (auto site = stable; site != leaks.sites.end(); ++site) bytes += site->bytes;
  const std::string largest = at_place(site_label(*stable, *run.names), stable->place(*run.names));
  page.add_paragraph(fmt::format("Stable: {} at {}, the most from {}. `leaks --top 0` lists them.", format_size(bytes),
                                 count_of(leaks.sites.end() - stable, "site"), largest));
}

void add_leak_advice(Page& page, const Leaks& leaks, const Run& run) {
  if (leaks.doubt && !remedy_for(*leaks.doubt).empty()) page.add_paragraph(std::string(remedy_for(*leaks.doubt)));
  if (leaks.leaked_bytes > 0 || leaks.host_climbs() || leaks.cause_on_host())
    page.add_paragraph(where_to_look(leaks, run));
}

Answer leaks_answer(const Session& session, const RowOptions& rows, bool single_buffers) {
  const Run& run = session.run();
  const Leaks& leaks = leaks_of(session);
  const bool of_some_steps = session.selection().limits_steps();
  Answer answer;
  answer.fields = {{"verdict", leak_verdict_name(leaks.verdict())},
                   {"leaked_bytes", maybe<Size>(leaks.leaked_bytes)},
                   {"candidate_bytes", Size{leaks.candidate_bytes}},
                   {"judged_over", basis_value(leaks.basis)},
                   {"host", host_value(leaks.host)},
                   {"cause", cause_value(leaks.cause())}};
  // --sort and --top arrange the main list.
  TablePtr main_list;
  if (single_buffers) {
    main_list = candidate_buffers_table(run, leaks, rows);
    answer.fields.emplace_back("candidates", candidate_sites_table(run, leaks, {}));
    answer.fields.emplace_back("buffers", main_list);
  } else {
    main_list = candidate_sites_table(run, leaks, rows);
    answer.fields.emplace_back("candidates", main_list);
  }
  answer.csv = main_list;

  Page& page = answer.page;
  add_findings(page, leak_findings(session));
  if (of_some_steps) page.add_line("Only buffers allocated in the chosen steps are counted.");
  // Whoever picks or orders the rows wants to see them.
  if (single_buffers || rows.top || rows.sort || of_some_steps || session.selection().limits_kernels()) {
    add_list(page, run, leaks, main_list);
  } else {
    explain_candidates(page, run, leaks, rows.on_screen);
  }
  add_leak_advice(page, leaks, session.run());
  if (leaks.leaked_bytes > 0 && !leaks.host_leads() && !single_buffers && !of_some_steps) {
    page.add_line(suggest_command(session.command("leaks", "--buffers")), Tone::kCommand);
  }

  answer.warnings = session.warnings();
  add_warnings(answer.warnings, leaks.warnings);
  return answer;
}

}  // namespace mlog

#include "oom/words.h"

#include <fmt/format.h>

#include <numeric>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "forecast/words.h"
#include "leaks/words.h"
#include "peak/words.h"
#include "phases/phases.h"
#include "render/document.h"
#include "report/page.h"
#include "session/session.h"
#include "summary/summary.h"

namespace mlog {
namespace {

constexpr size_t kLongestName = 160;
constexpr size_t kLongestSentence = 800;

// A cell's width does not bound its bytes: a letter may have any number of accents, and JSON takes six bytes for "<".
std::string brief_text(std::string_view text, size_t width) {
  std::string brief = shorten(printable(text), width);
  if (json_string(brief).size() <= 3 * width) return brief;
  return printable(text.substr(0, width / 2)) + "…";
}

// A class of the page's style sheet.
std::string css_class_of(Tone tone) {
  switch (tone) {
    case Tone::kGood:
      return "good";
    case Tone::kBad:
      return "bad";
    case Tone::kDoubt:
      return "doubt";
    case Tone::kTitle:
      return "title";
    case Tone::kPlain:
    case Tone::kCommand:
    case Tone::kPicture:
      return "plain";
  }
  unreachable();
}

// Not by the verdict's own name, since "fragmented" would be taken for the cause.
Value describe_pool_state(FailureVerdict verdict) {
  switch (verdict) {
    case FailureVerdict::kRequestExceedsLimit:
      return std::string("is smaller than the request");
    case FailureVerdict::kExhausted:
      return std::string("had too little free");
    case FailureVerdict::kFragmented:
      return std::string("had no free chunk large enough");
    case FailureVerdict::kUnknown:
      return {};
  }
  unreachable();
}

Json grid_json(Grid grid) {
  Json numeric = Json::array();
  for (const Grid::Column& column : grid.columns) numeric.push_back(column.numeric);
  for (std::vector<std::string>& row : grid.rows) std::ranges::transform(row, row.begin(), brief_name);
  return {{"headings", grid.headings()}, {"numeric", numeric}, {"rows", grid.rows}};
}

}  // namespace

std::string brief_name(std::string_view name) { return brief_text(name, kLongestName); }

std::string brief_sentence(std::string_view sentence) { return brief_text(sentence, kLongestSentence); }

Json blocks_json(const Page& page) {
  Json blocks = Json::array();
  for (const Page::Block& block : page.blocks()) {
    if (const auto* paragraph = std::get_if<Paragraph>(&block)) {
      blocks.push_back({{"text", brief_sentence(paragraph->text)}, {"tone", css_class_of(paragraph->tone)}});
    } else {
      blocks.push_back(grid_json(make_grid(*std::get<TablePtr>(block))));
    }
  }
  return blocks;
}

std::vector<int64_t> differences(std::span<const int64_t> numbers) {
  std::vector<int64_t> gaps(numbers.size());
  std::adjacent_difference(numbers.begin(), numbers.end(), gaps.begin());
  return gaps;
}

std::string script_text(const Json& json) {
  std::string text;
  for (const char c : json.dump()) {
    if (c == '<') {
      text += "\\u003c";
    } else {
      text += c;
    }
  }
  return text;
}

std::string report_headline(const Run& run) {
  if (run.accounts.reported.empty()) return "";
  return describe_log(run) + ". " + describe_step_source(run.steps, *run.names, run.input);
}

Page findings_page(const Session& session) {
  const Run& run = session.run();
  Page page;
  if (!failures_of(session).empty()) {
    page.add_paragraph(failure_finding(failures_of(session), session.names()), Tone::kBad);
  } else if (run.accounts.reported.empty() || run.kill) {
    explain_failures(page, session, {}, {}, 0);
  }
  if (run.accounts.reported.empty() && !leaks_of(session).host) return page;
  if (!run.agent.is_snapshot) {
    add_leak_verdict(page, session);
    add_leak_advice(page, leaks_of(session), run);
  }
  const std::vector<AllocatorId>& allocators = session.selection().allocators();
  const bool has_peak = !allocators.empty() && run.accounts[allocators.front()].has_buffers;
  if (has_peak) {
    const Peak peak = peak_of(session, allocators.front());
    page.add_paragraph(describe_peak_level(run, peak, format_size(peak.bytes.value_or(0))), Tone::kTitle);
  }
  explain_reported_peaks(page, session);
  describe_make_up(page, session);
  add_best_saving(page, session);
  if (allocators.size() > 1 || !has_peak) page.add_table(summary_allocators_table(session));
  add_phases(page, session);
  return page;
}

Page peak_page(const Session& session, AllocatorId allocator) {
  Page page;
  describe_peak(page, peak_of(session, allocator), session);
  describe_composition(page, session, peak_composition_of(session, allocator));
  return page;
}

Page candidates_page(const Session& session) {
  constexpr size_t kSitesOnPage = 12;
  const Run& run = session.run();
  Page page;
  if (leaks_of(session).sites.empty() || run.agent.is_snapshot) return page;
  explain_candidates(page, run, leaks_of(session), kSitesOnPage);
  return page;
}

Page forecast_page(const Session& session) {
  Page page;
  if (!leak_forecast_of(session)) return page;
  if (leak_forecast_of(session)->fails_at_step) {
    page.add_paragraph(describe_leak_forecast(*leak_forecast_of(session), session.names()));
    page.add_line(describe_forecast_basis(session.run().steps));
  } else {
    page.add_paragraph(
        fmt::format("The log does not show how much memory there is. For the step at which it runs out, run `{}`.",
                    session.command("forecast", "--limit 16GiB")));
  }
  return page;
}

Page host_page(const Session& session) {
  Page page;
  const std::optional<HostGrowth>& host = leaks_of(session).host;
  if (!host) return page;
  page.add_paragraph(describe_host_peak(*host) + " The verdict is on the part that is outside the allocators.");
  using Row = HostGrowth;
  const auto source = [](const Row& row) { return row.split.cause ? unless_empty(row.split.cause->source) : Value{}; };
  page.add_table(make_table<Row>(
      {*host}, {{"", "VERDICT", [](const Row& row) { return leak_verdict_name(row.verdict); }},
                {"", "PER STEP", [](const Row& row) { return maybe<SizeChange>(row.bytes_per_step()); }},
                {"", "HELD BY", [](const Row& row) { return maybe<std::string>(row.held_by); }},
                {"", "SOURCE", source},
                {"", "BOUND", [](const Row& row) { return maybe<Size>(row.bound); }}}));
  return page;
}

TablePtr cause_and_pool_table(const Diagnosis& failure) {
  using Row = const Diagnosis*;
  return make_table<Row>({&failure}, {{"", "CAUSE", [](Row row) { return failure_cause_name(row->cause()); }},
                                      {"", "THE POOL", [](Row row) { return describe_pool_state(row->verdict); }},
                                      {"", "REQUEST", [](Row row) { return figure_value(row->request); }},
                                      {"", "LIMIT", [](Row row) { return figure_value(row->limit); }},
                                      {"", "IN USE", [](Row row) { return figure_value(row->in_use); }},
                                      {"", "FREE", [](Row row) { return maybe<Size>(row->free); }},
                                      {"", "LARGEST FREE", [](Row row) { return maybe<Size>(row->largest_free); }},
                                      {"", "PADDING", [](Row row) { return figure_value(row->padding); }}});
}

std::string peak_word(const Run& run, const Account& account) {
  if (run.agent.is_snapshot) return "live";
  if (account.is_lower_bound) return "logged peak";
  return account.is_computed ? "computed peak" : "peak";
}

}  // namespace mlog

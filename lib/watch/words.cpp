#include "forecast/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <span>
#include <utility>

#include "answer/answer.h"
#include "answer/labels.h"
#include "answer/warning_words.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/words.h"
#include "oom/diagnosis.h"
#include "oom/words.h"
#include "steps/chart.h"
#include "summary/summary.h"
#include "summary/worst.h"
#include "tf/allocators.h"
#include "watch/watch.h"

namespace mlog {
namespace {

constexpr std::string_view kRecorderDied =
    "The recorder died before the job's end, or this is only a part of what it wrote.";
constexpr std::string_view kHowToQuit = "q quits";

// An update, with the processes that speak for it, as in `summary`.
struct Watched {
  explicit Watched(const Update& latest)
      : update(latest),
        sessions(sessions_in(latest.sessions)),
        worst(find_worst(sessions)),
        judged(session_behind_verdict(sessions, worst)) {}

  bool is_running() const { return update.state == LogState::kRunning; }
  Headline headline() const { return headline_of(sessions, is_running()); }
  // The end of the recorded command, whichever process this is.
  std::optional<CaptureEnd> end() const { return worst.highest.run().capture.value_or(Capture{}).end; }
  const LeakSite* leak() const {
    const Leaks& leaks = leaks_of(worst.leakiest);
    return leaks.leaked_bytes > 0 ? &leaks.sites.front() : nullptr;
  }

  const Update& update;
  std::vector<const Session*> sessions;
  Worst worst;
  const Session& judged;
};

std::string log_state_name(LogState state) {
  switch (state) {
    case LogState::kRunning:
      return "running";
    case LogState::kEnded:
      return "ended";
    case LogState::kRecorderDied:
      return "recorder_died";
  }
  unreachable();
}

std::string describe_log_state(const Watched& watched) {
  if (watched.is_running()) return "running";
  if (watched.update.state == LogState::kRecorderDied) return "cut off";
  const std::optional<CaptureEnd> end = watched.end();
  if (!end) return "ended";
  if (end->stopped_after_steps > 0) return "ended by --stop-after";
  if (end->signal != 0) return fmt::format("killed by signal {}", end->signal);
  return fmt::format("ended with exit status {}", end->exit_code);
}

// "step 1,200, running".
std::string describe_progress(const Watched& watched) {
  const std::optional<int64_t> step = watched.update.step();
  return fmt::format("{}, {}", step ? "step " + with_commas(*step) : "no steps", describe_log_state(watched));
}

// Empty unless a leak will reach a known limit.
std::string describe_when_full(const Watched& watched) {
  const Session& leader = watched.worst.leader();
  if (!step_of_failure(leader)) return "";
  return describe_leak_forecast(leak_forecast_of(leader).value(), leader.names());
}

struct LiveRow {
  const Session* session;
  AllocatorId id;

  const Account& account() const { return session->run().accounts[id]; }
  Value for_people(Bytes bytes) const {
    if (!account().has_buffers || account().is_lower_bound) return std::string("unknown");
    return Size{bytes};
  }
};

TablePtr live_table(std::span<const Session* const> sessions) {
  using Row = LiveRow;
  std::vector<Row> rows;
  for (const Session* session : sessions) {
    for (const AllocatorId id : session->selection().allocators()) rows.push_back({session, id});
  }
  // The window may have no room for all processes.
  if (sessions.size() > 1)
    std::ranges::stable_sort(rows, std::greater(), [](const Row& row) { return row.account().known_peak(); });
  const size_t on_screen = rows.size();  // The window decides.
  const bool is_computed = std::ranges::any_of(rows, [](const Row& row) { return row.account().is_computed; });
  Columns<Row> columns{
      {"name", "ALLOCATOR", [](const Row& row) { return allocator_name(row.session->names()[row.id]); }},
      {"", shown_if(sessions.size() > 1, "PROCESS"), [](const Row& row) { return row.session->run().process; }},
      {"live_bytes", "", [](const Row& row) { return known_if(row.account().has_buffers, Size{row.account().live}); }},
      {"peak_bytes", "", [](const Row& row) { return maybe<Size>(row.account().known_peak()); }},
      {"", is_computed ? "COMPUTED PEAK" : "PEAK",
       [](const Row& row) { return row.for_people(row.account().peak.bytes); }},
      {"", "LIVE", [](const Row& row) { return row.for_people(row.account().live); }},
      {"limit_bytes", "LIMIT", [](const Row& row) { return maybe<Size>(row.account().limit); }},
  };
  return make_table(std::move(rows), std::move(columns), {.on_screen = on_screen});
}

// Of what grows, or else of the highest peak.
std::optional<StepChart> chart_of(const Watched& watched) {
  constexpr size_t kMostColumns = 2048;
  const bool rises = watched.worst.verdict == Verdict::kGrowing || leaks_of(watched.judged).host_rises();
  const Session& session = rises ? watched.judged : watched.worst.highest;
  const Run& run = session.run();
  const Leaks& leaks = leaks_of(session);
  const bool tensors_leak = leaks.leaked_bytes > 0;
  const bool is_of_host = leaks.host_rises() && (leaks.host_leads() || !tensors_leak);

  StepChart chart;
  if (!is_of_host && !run.accounts.reported.empty()) {
    const AllocatorId allocator = tensors_leak ? leaks.sites.front().allocator : run.accounts.reported.front();
    chart.title = "Peak by step on " + short_allocator_name(session.names()[allocator]);
    chart.columns = chart_columns(session, peaks_by_step(run, allocator), kMostColumns);
  }
  if (chart.columns.empty()) {
    chart.title = "The process's own memory by step (RSS less mapped files)";
    chart.columns = chart_columns(session, rss_by_step(run), kMostColumns);
  }
  if (chart.columns.size() < 2) return std::nullopt;
  if (watched.sessions.size() > 1) chart.title += fmt::format(", in process {}", run.process);
  chart.top = format_size(std::ranges::max(chart.columns));
  chart.first = "step " + with_commas(run.steps.list.front().number);
  chart.last = with_commas(run.steps.list.back().last_number());
  return chart;
}

// Without what only a running job's screen has.
WatchView view_of(const Watched& watched) {
  const Session& judged = watched.judged;
  const size_t count = watched.sessions.size();
  WatchView view{
      {fmt::format("{}: {}", count > 1 ? fmt::format("{}, {} processes", judged.name(), count) : judged.title(),
                   describe_progress(watched)),
       Tone::kTitle},
      chart_of(watched),
      make_grid(*live_table(watched.sessions))};
  view.details = leak_findings(judged);
  const Paragraph verdict{describe_verdict_of_all(watched.sessions, watched.worst, watched.is_running()),
                          view.details.front().tone};
  view.details.erase(view.details.begin());
  view.findings = {
      {shown_if(watched.update.state == LogState::kRecorderDied, std::string(kRecorderDied)), Tone::kDoubt},
      {describe_first_failure(watched.sessions, watched.worst), Tone::kBad},
      verdict};
  view.forecast = {describe_when_full(watched), Tone::kBad};
  std::erase_if(view.findings, [](const Paragraph& each) { return each.text.empty(); });
  if (const std::optional<HostGrowth>& host = leaks_of(judged).host)
    view.remarks.push_back({describe_host_peak(*host)});
  return view;
}

Value leak_value(const Watched& watched) {
  using Row = const LeakSite*;
  if (watched.leak() == nullptr) return {};
  const Names& names = watched.worst.leakiest.names();
  return object_value<Row>(
      watched.leak(),
      with_place(Columns<Row>{{"kernel", "", [&names](Row site) { return kernel_name(names[site->kernel()]); }},
                              {"allocator", "", [&names](Row site) { return allocator_name(names[site->allocator]); }},
                              {"bytes_per_step", "", [](Row site) { return maybe<Size>(site->bytes_per_step); }},
                              {"held_by", "", [](Row site) { return maybe<std::string>(site->held_by); }}},
                 [&names](Row site) { return site->place(names); }));
}

Fields watch_fields(const Watched& watched) {
  const Worst& worst = watched.worst;
  const Headline headline = watched.headline();
  return {
      {"file", worst.highest.name()},
      {"state", log_state_name(watched.update.state)},
      {"step", maybe<int64_t>(watched.update.step())},
      {"process", maybe<int64_t>(worst.highest.process())},
      {"allocators", live_table(std::array{&worst.highest})},
      {"verdict", leak_verdict_name(worst.verdict)},
      {"leaked_bytes", maybe<Size>(leaks_of(worst.leakiest).leaked_bytes)},
      {"leak", leak_value(watched)},
      {"host", host_value(leaks_of(worst.on_host).host)},
      {"cause", cause_value(worst.cause())},
      {"fails_at_step", maybe<int64_t>(step_of_failure(worst.leader()))},
      {"failure", unless_empty(describe_first_failure(watched.sessions, watched.worst))},
      {"exit_status", maybe<int64_t>(worst.highest.run().exit_status())},
      {"message", headline.text},
      {"next_command", headline.next_command},
  };
}

}  // namespace

std::string describe_activity(Activity activity, const std::string& name) {
  switch (activity) {
    case Activity::kAwaitsFile:
      return fmt::format("waiting for {}, which is not there yet", name);
    case Activity::kReads:
      return "reading " + name;
    case Activity::kAwaitsRecords:
      return "waiting for memory records in " + name;
    case Activity::kAwaitsNextJob:
      return fmt::format("waiting for the new job, since {} still holds an earlier one", name);
  }
  unreachable();
}

std::string describe_hidden_rows(size_t count) { return fmt::format("({} more)", count); }

WatchView waiting_view(Activity activity, const std::string& name) {
  return {.title = {"memlog watch", Tone::kTitle},
          .findings = {{describe_activity(activity, name)}},
          .footer = std::string(kHowToQuit)};
}

WatchView watch_view(const Update& update) {
  const Watched watched(update);
  WatchView view = view_of(watched);
  for (std::string& line : serious_warning_lines(watch_warnings(update)))
    view.remarks.push_back({std::move(line), Tone::kDoubt});
  view.footer = kHowToQuit;
  // The other commands read a file that is still being written, but it is too early to advise another recording.
  if (watched.worst.failed != nullptr || watched.worst.verdict == Verdict::kGrowing)
    view.footer += ". " + suggest_command(watched.headline().next_command);
  return view;
}

std::string watch_line(const Update& update) {
  const Watched watched(update);
  const Headline headline = watched.headline();
  std::vector<std::string> parts{describe_progress(watched) + ":",
                                 shown_if(update.state == LogState::kRecorderDied, std::string(kRecorderDied)),
                                 headline.text, describe_when_full(watched),
                                 shown_if(!watched.is_running(), suggest_command(headline.next_command))};
  std::erase(parts, "");
  return printable(joined(parts, " "));
}

std::string watch_json(const Update& update) {
  return json_line(json_of(watch_fields(Watched(update)), watch_warnings(update)));
}

Page watch_page(const Update& update, size_t width) {
  constexpr size_t kWidestChart = 80;
  constexpr size_t kChartRows = 8;
  const Watched watched(update);
  WatchView view = view_of(watched);
  Page page;
  page.add(view.title);
  if (view.chart) add_findings(page, draw_chart(*view.chart, {std::min(width, kWidestChart), kChartRows}));
  page.add_table(live_table(watched.sessions));
  view.findings.insert(view.findings.end(), view.details.begin(), view.details.end());
  add_findings(page, view.findings);
  if (!view.forecast.text.empty()) page.add_line(view.forecast.text, view.forecast.tone);
  for (const Paragraph& remark : view.remarks) page.add_line(remark.text, remark.tone);
  page.add_line(suggest_command(watched.headline().next_command), Tone::kCommand);
  return page;
}

Warnings watch_warnings(const Update& update) {
  Warnings warnings;
  for (const SessionPtr& session : update.sessions)
    add_warnings(warnings, summary_warnings(*session), shown_if(update.sessions.size() > 1, session->title()));
  return warnings;
}

}  // namespace mlog

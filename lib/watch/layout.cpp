// Shares a window's rows among the parts of the screen.

#include <algorithm>
#include <span>
#include <utility>

#include "base/text.h"
#include "render/bars.h"
#include "render/terminal.h"
#include "watch/watch.h"

namespace mlog {
namespace {

using Lines = std::vector<Paragraph>;

// Narrower than this, wrapping would leave nothing of a word.
constexpr size_t kNarrowestWrap = 12;

Lines wrap_all(std::span<const Paragraph> paragraphs, size_t width) {
  Lines lines;
  for (const Paragraph& paragraph : paragraphs) {
    for (Paragraph& line : terminal_lines(paragraph, std::max(width, kNarrowestWrap))) lines.push_back(std::move(line));
  }
  return lines;
}

// Keeps as many of the lines as there are rows left, and takes those.
void claim_rows(Lines& lines, size_t& rows_left) {
  lines.resize(std::min(lines.size(), rows_left));
  rows_left -= lines.size();
}

std::string right_aligned(const std::string& text, size_t width) {
  return std::string(width - std::min(width, display_width(text)), ' ') + text;
}

}  // namespace

Lines draw_chart(const StepChart& chart, WindowSize room) {
  // As wide as any size, so that the bars stay in place while the figure changes.
  constexpr size_t kLabelWidth = 9;
  constexpr size_t kMargin = kLabelWidth + 2;
  constexpr size_t kRowsOfText = 2;
  constexpr size_t kFewestRowsOfBars = 2;
  const size_t labels = display_width(chart.first) + 1 + display_width(chart.last);
  if (room.rows < kRowsOfText + kFewestRowsOfBars || room.columns < kMargin + labels) return {};
  const size_t width = room.columns - kMargin;
  const std::vector<std::string> bars = draw_bars(resample(chart.columns, width), room.rows - kRowsOfText);

  Lines lines{{shorten(printable(chart.title), room.columns)}};
  for (const std::string& row : bars) {
    std::string label;
    if (&row == &bars.front()) label = chart.top;
    if (&row == &bars.back()) label = "0";
    std::string line = right_aligned(label, kLabelWidth) + (label.empty() ? " │" : " ┤") + row;
    line.erase(line.find_last_not_of(' ') + 1);
    lines.push_back({std::move(line), Tone::kPicture});
  }
  lines.push_back(
      {std::string(kMargin, ' ') + chart.first + right_aligned(chart.last, width - display_width(chart.first)),
       Tone::kPicture});
  return lines;
}

Lines lay_out(const WatchView& view, WindowSize window) {
  constexpr size_t kGaps = 3;
  constexpr size_t kSmallChart = 6;
  constexpr size_t kLargestChart = 22;
  if (window.columns == 0) return {};
  Lines title{{printable(view.title.text), view.title.tone}};
  Lines findings = wrap_all(view.findings, window.columns);
  Lines table = terminal_lines(view.allocators, window.columns);
  Lines details = wrap_all(view.details, window.columns);
  Lines forecast = wrap_all({&view.forecast, 1}, window.columns);
  Lines remarks = wrap_all(view.remarks, window.columns);
  Lines footer{{printable(view.footer), Tone::kCommand}};

  size_t left = window.rows;
  claim_rows(title, left);
  claim_rows(findings, left);
  claim_rows(forecast, left);
  // Many allocators, or long warnings, must not leave the chart without room.
  Lines more_rows(table.begin() + std::min<std::ptrdiff_t>(2, std::ssize(table)), table.end());
  table.resize(left < 2 ? 0 : table.size() - more_rows.size());
  claim_rows(table, left);
  claim_rows(footer, left);
  const size_t set_aside = std::min(left, view.chart ? kGaps + kSmallChart : kGaps);
  left -= set_aside;
  if (left > 0 && more_rows.size() > left) more_rows[left - 1].text = describe_hidden_rows(more_rows.size() - left + 1);
  claim_rows(more_rows, left);
  claim_rows(details, left);
  claim_rows(remarks, left);
  left += set_aside;
  Lines chart;
  if (view.chart && left > kGaps)
    chart = draw_chart(*view.chart, {window.columns, std::min(left - kGaps, kLargestChart)});
  left -= chart.size();

  table.insert(table.end(), more_rows.begin(), more_rows.end());
  for (const Lines* part : {&details, &forecast, &remarks}) findings.insert(findings.end(), part->begin(), part->end());
  Lines lines = std::move(title);
  for (const Lines* part : {&chart, &table, &findings}) {
    if (!part->empty() && left > 0) {
      lines.emplace_back();
      --left;
    }
    lines.insert(lines.end(), part->begin(), part->end());
  }
  lines.resize(window.rows - footer.size());
  lines.insert(lines.end(), footer.begin(), footer.end());
  for (Paragraph& line : lines) line.text = shorten(line.text, window.columns);
  return lines;
}

}  // namespace mlog

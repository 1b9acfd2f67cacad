// The parts of the page's data, for page.cpp to put together. All text is printable, and of a bounded size.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "oom/diagnosis.h"
#include "render/document.h"
#include "report/intervals.h"
#include "report/samples.h"
#include "session/session.h"

namespace mlog {

using Json = nlohmann::ordered_json;

std::string brief_name(std::string_view name);
std::string brief_sentence(std::string_view sentence);
// A paragraph has `text` and `tone`, and a table `headings`, `numeric` and `rows`, as a terminal would show them.
Json blocks_json(const Page& page);

template <typename Content>
Json or_null(const std::optional<Content>& content) {
  if (!content) return nullptr;
  return *content;
}

// Each less the one before it, which takes fewer digits.
std::vector<int64_t> differences(std::span<const int64_t> numbers);

// Safe to put inside a <script>.
std::string script_text(const Json& json);

// The page's sentences and tables. They are those of `summary`, `peak` and `leaks`, with the answer first.

// The log and its steps. Empty for a log that only has failures.
std::string report_headline(const Run& run);
Page findings_page(const Session& session);
Page peak_page(const Session& session, AllocatorId allocator);
Page candidates_page(const Session& session);
// When the leak ends the job, or how to find that out.
Page forecast_page(const Session& session);
Page host_page(const Session& session);
// A failure's cause, and after it the state and the figures of its pool.
TablePtr cause_and_pool_table(const Diagnosis& failure);
// What the figure at a chart's highest point is called: "peak", "computed peak".
std::string peak_word(const Run& run, const Account& account);

// The few layers, lines or scopes that a chart has colours for.
struct Bands {
  std::string noun;                // What most of them are: "layer", "line" or "scope".
  std::vector<std::string> names;  // Heaviest first. The last may stand for all the others.
  Banding banding;
};

constexpr size_t kMostBands = 11;

// `run` are the samples of the whole run.
Bands choose_bands(const Intervals& intervals, const std::vector<LevelSample>& run, const Names& names);

// An allocator's memory over the whole run, and over single steps, as curves.js reads it.

// What it is made from must outlive it.
class AllocatorCurves {
 public:
  AllocatorCurves(const Run& run, const AllocatorPlan& plan, const SampledAllocator& sampled, const RoleJudge& judge);

  const Bands& bands() const { return bands_; }
  // With a `thinning` of 2, it has half of its samples.
  Json whole_run(size_t thinning) const;
  // The plan's detailed step at this position, with all the detail that fits in `room` bytes.
  Json detailed_step(size_t position, size_t room) const;

 private:
  Json detailed_step_with(const DetailedStep& detailed_step, const std::vector<LevelSample>& samples,
                          size_t most_listed) const;
  std::vector<Time> failure_times(TimeWindow window) const;

  const Run& run_;
  const AllocatorPlan& plan_;
  const SampledAllocator& sampled_;
  Intervals intervals_;
  Bands bands_;
};

// Where in the run a moment is.

// 1, 2, 5, 10 and so on: the least that leaves no more than `most` of `count`. `most` must not be 0.
size_t round_stride(size_t count, size_t most);
// Where steps begin, for a time axis on which each has the same width, and which times are folded.
Json step_axis(const Steps& steps);
// For each time, the number of the step that had begun last. Before the first step, that of the first.
Json step_numbers_at(const Steps& steps, std::span<const Time> times);
// The phases that these times are in, and the positions at which they change. Null unless the steps are the agent's.
Json phases_at(const Steps& steps, std::span<const Time> times);

// What the smaller charts and the table of kernels show. With a `thinning` of 2, each keeps half of its usual most.

Json step_bars(const Steps& steps, const Account& account, size_t thinning);
// The largest shares of a peak, each with its path in the tree of layers or scopes.
Json peak_shares(std::span<const PieceShare> shares, const Run& run, size_t thinning);
// Of the sites that are growing.
Json leak_charts(const Session& session);
// Null unless the forecast is for an allocator, and names a later step.
Json forecast_chart(const Session& session);
// Null without the agent's samples.
Json host_chart(const Run& run);
Json kernel_rows(const Session& session, size_t thinning);

// A failure on the page: what `oom` says of it, and the map of its pool.

// With a `thinning` of 2, the map has half as many pieces.
Json failure_json(const Diagnosis& failure, const Session& session, size_t thinning);

}  // namespace mlog

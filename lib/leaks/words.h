// Leaks, the process's own memory and the causes of growth, in sentences and tables, and the answer of `memlog leaks`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "answer/answer.h"
#include "leaks/host_growth.h"
#include "leaks/leaks.h"
#include "render/document.h"
#include "render/table.h"
#include "session/session.h"

namespace mlog {

constexpr std::string_view kJudgedOverAllocations =
    "The run has no steps to go by, so it is judged over its allocations.";

constexpr std::string_view kShrinkDatasetsBuffer = "Shuffle less, or cache to a file.";

std::string leak_verdict_name(Verdict verdict);
std::string grouping_name(GroupedBy grouped_by);
// Its kernel, or what its several kernels have in common.
std::string site_label(const LeakSite& site, const Names& names);
// "hidden/matmul (later hidden/Relu) keeps 256 KiB more each step (12.3 MiB in all)".
std::string describe_growth(const LeakSite& site, const Run& run);
// Why it has its verdict: "rose by 12.3 MiB from step 1 on, in every step".
std::string describe_evidence(const LeakSite& site);
// The same, but without a second size for a leak: "grows from step 1 on, in every step".
std::string describe_course(const LeakSite& site);
// Whether there is a leak, of tensors or of the process's other memory, and its cause. The answer comes first.
std::vector<Paragraph> leak_findings(const Session& session);
void add_findings(Page& page, const std::vector<Paragraph>& findings);
// Something must be growing: the first of the sites, or the process's other memory.
std::string where_to_look(const Leaks& leaks, const Run& run);

// The process's own memory, and the causes of growth, in sentences and in JSON.

// "the process's own memory (RSS) grows by 12.2 MiB each step, held by `frames`". For memory that is growing, or in
// doubt. Without the run's phases, the rate is by step.
std::string describe_host_growth(const HostGrowth& host, const Phases& phases);
// "That growth is 91% uncollected garbage, 9% other." Empty if nothing was measured.
std::string describe_host_shares(const HostGrowth& host);
// "`replay` fills up to 1.20 GiB of RAM." Empty unless a rise has an end.
std::string describe_host_bound(const HostGrowth& host);
// "The process's RSS peaked at 612 MiB."
std::string describe_host_peak(const HostGrowth& host);

// "The function `step` is retraced in 30 steps, as it is called at train.py:12." Empty for a cause that
// describe_host_growth says all about.
std::string describe_remaking(const Cause& cause);
// The same with a space before it, to follow the sentence on the growth.
std::string describe_remaking_on_host(const HostGrowth& host);
std::string advice_on(const Cause& cause, const std::string& holder);
std::string advice_on_host(const HostGrowth& host);

Value host_value(const std::optional<HostGrowth>& host);
Value cause_value(const std::optional<Cause>& cause);

TablePtr candidate_sites_table(const Run& run, const Leaks& leaks, const RowOptions& rows);
// A table of those that are not stable, their evidence, and a line for all the others.
void explain_candidates(Page& page, const Run& run, const Leaks& leaks, size_t on_screen);
// What to do about a leak, or about the doubt that there is one.
void add_leak_advice(Page& page, const Leaks& leaks, const Run& run);

Answer leaks_answer(const Session& session, const RowOptions& rows, bool single_buffers);

}  // namespace mlog

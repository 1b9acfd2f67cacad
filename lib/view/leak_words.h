// Leaks in sentences.
#pragma once

#include <string>
#include <vector>

#include "analyze/leaks.h"
#include "render/document.h"

namespace mlog {

constexpr std::string_view kJudgedOverAllocations =
    "The run has no steps to go by, so it is judged over its allocations.";

std::string leak_verdict_name(Verdict verdict);
std::string grouping_name(GroupedBy grouped_by);
// Its kernel, or what its several kernels have in common.
std::string site_label(const LeakSite& site, const Names& names);
// "hidden/matmul (later hidden/Relu) keeps 256 KiB more each step (12.3 MiB in all)".
std::string describe_growth(const LeakSite& site, const Names& names, const Accounts& accounts);
// Why it has its verdict: "rose by 12.3 MiB from step 1 on, in every step".
std::string describe_evidence(const LeakSite& site);
// Whether there is a leak, of tensors or of the process's other memory, and its cause. The answer comes first.
std::vector<Paragraph> leak_findings(const Leaks& leaks, const Names& names, const Accounts& accounts,
                                     const Selection& selection);
void add_findings(Page& page, const std::vector<Paragraph>& findings);
// Something must be growing: the first of the sites, or the process's other memory.
std::string where_to_look(const Leaks& leaks, const Names& names);

}  // namespace mlog

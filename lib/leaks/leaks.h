// Is memory piling up? verdicts.h judges the tensors and host_growth.h the rest of the process. This puts the two
// together, names what holds each pile, and says why a leak cannot be ruled out where it cannot.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "answer/doubt.h"
#include "leaks/holders.h"
#include "leaks/host_growth.h"
#include "leaks/leak_site.h"
#include "model/run.h"
#include "session/session.h"

namespace mlog {

struct Leaks {
  std::vector<LeakSite> sites;  // By their verdicts, then largest first.
  Bytes candidate_bytes = 0;
  std::optional<Bytes> leaked_bytes;  // Absent: nothing is growing, but a leak cannot be ruled out.
  std::optional<Doubt> doubt;         // Why it cannot.
  bool grows_in_other_steps = false;  // Something is growing, but none of it is from the selected steps.
  Basis basis = Basis::kNone;
  std::optional<int64_t> level_since_step;  // Where a large part of what is stable went on rising after warm-up.
  Warnings warnings;
  // From the agent's facts, and of the whole run.
  std::optional<HostGrowth> host;
  std::optional<Cause> cause_of_tensors;

  // Of the tensors and the process's other memory together.
  Verdict verdict() const;
  // Of the larger growth, or else of the other.
  std::optional<Cause> cause() const;
  std::optional<Cause> cause_on_host() const { return host ? host->split.cause : std::nullopt; }
  bool is_of_input_pipeline() const { return cause_of_tensors && cause_of_tensors->kind == CauseKind::kInputPipeline; }
  Bytes leaked_on_host() const { return host ? host->leaked() : 0; }
  bool host_grows() const { return host && host->verdict == Verdict::kGrowing; }
  bool host_rises() const { return host && host->rises(); }
  bool host_leads() const { return host_grows() && leaked_on_host() > leaked_bytes; }
  // Then the cause of a smaller leak of tensors would only mislead.
  bool host_leads_with_measures() const {
    return host && host_leads() && (host->split.cause || host->split.was_walked());
  }
  // Steadily, though it may not be a leak.
  bool host_climbs() const {
    return host_grows() || (host && host->excuse != HostExcuse::kNone && host->excuse != HostExcuse::kGathersResults);
  }
  Bytes climb_on_host() const { return host && host_climbs() ? std::max(host->leaked(), host->late_rise) : 0; }
};

// Of the whole run.
Leaks find_leaks(const Run& run);
const Leaks& all_leaks_of(const Session& session);
// With the sites and their sums limited to the session's selection. The verdicts stay as they are.
const Leaks& leaks_of(const Session& session);

const Holders& holders_of(const Session& session);

// For a site that is undecided although the run has enough steps.
Doubt why_undecided(const LeakSite& site, const Names& names);

}  // namespace mlog

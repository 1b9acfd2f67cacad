// How high did each phase of the program go, and does it leak? `summary`, `diff` and the report list them.
#pragma once

#include <optional>
#include <vector>

#include "leaks/leak_site.h"
#include "render/document.h"
#include "session/session.h"

namespace mlog {

struct PhaseRow {
  PhaseIndex phase = kNoPhase;
  int depth = 0;
  std::optional<Bytes> peak{};  // On the first of the session's allocators, with the phases inside it.
  Verdict verdict = Verdict::kStable;
};

// The listed ones, each before those inside it, and else in the order in which they began.
const std::vector<PhaseRow>& phases_of(const Session& session);

TablePtr phases_table(const Session& session);
// Unless the program is one loop and its set-up, which the steps show well enough.
void add_phases(Page& page, const Session& session);

}  // namespace mlog

// One HTML file of under 2 MB that needs nothing else: the figures as JSON, and a script that draws them.
//
// samples.h picks the moments to look at, and follows a second pass to see what is live at them. intervals.h gives
// those buffers their roles. The data is then thinned until the page fits. The scripts use no chart library,
// because every chart must work by keyboard, and Debian's small ones draw on a canvas.
#pragma once

#include <optional>
#include <string>

#include "io/output.h"
#include "session/session.h"

namespace mlog {

// The session must have the totals of the whole run, and allow a second pass. Unless `steps_in_full` pick any, the
// peak's step and a typical one are shown event by event.
void write_report(const Session& session, const Filters& steps_in_full, Output& output);

}  // namespace mlog

// Every allocation and free. There may be millions, so each is written as a second pass meets it, and none is kept.
#pragma once

#include "io/output.h"
#include "render/document.h"
#include "session/session.h"

namespace mlog {

struct TimelineLimits {
  Bytes min_bytes = 0;
  size_t events = 0;  // 0: all.
};

// The session must allow a second pass.
void write_timeline(const Session& session, TimelineLimits limits, OutputFormat format, const Screen& screen,
                    Output& output);

}  // namespace mlog

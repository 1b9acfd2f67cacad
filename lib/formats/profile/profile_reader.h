// The profiler's *.xplane.pb.
#pragma once

#include "formats/read_options.h"
#include "formats/sniffing.h"
#include "io/input.h"
#include "model/notice.h"

namespace mlog {

Likeness sniff_profile(std::string_view head);
// Restates its memory events and steps as records.
void read_profile(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

// The profiler's *.xplane.pb.
#pragma once

#include "io/byte_source.h"
#include "model/record_sink.h"
#include "read/read_options.h"
#include "read/sniffing.h"

namespace mlog {

Likeness sniff_profile(std::string_view head);
// Restates its memory events and steps as records.
void read_profile(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

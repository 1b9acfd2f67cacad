#pragma once

#include "read/byte_source.h"
#include "read/read_options.h"
#include "read/record_sink.h"

namespace mlog {

// Reads length-prefixed messages, in the delimited or the bare format. Such a stream has no landmark to
// resume from, so reading stops at the first damage.
void read_stream(ByteSource& source, InputFormat format, unsigned threads, RecordSink& sink);

}  // namespace mlog

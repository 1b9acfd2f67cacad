// Length-prefixed messages. Such a stream has no landmark to resume from, so reading stops at the first damage.
#pragma once

#include "io/byte_source.h"
#include "model/record_sink.h"
#include "read/read_options.h"

namespace mlog {

// memlog.Record messages.
void read_delimited(ByteSource& source, const ReadOptions& options, RecordSink& sink);
// TensorFlow's own messages, with no envelope.
void read_bare(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

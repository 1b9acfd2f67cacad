// Length-prefixed messages. Such a stream has no landmark to resume from, so reading stops at the first damage.
#pragma once

#include "formats/read_options.h"
#include "io/input.h"
#include "model/notice.h"

namespace mlog {

// memlog.Record messages.
void read_delimited(ByteSource& source, const ReadOptions& options, RecordSink& sink);
// TensorFlow's own messages, with no envelope.
void read_bare(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

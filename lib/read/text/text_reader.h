// TensorFlow's stderr: records, trace lines and failures among any other output.
#pragma once

#include "io/byte_source.h"
#include "model/record_sink.h"
#include "read/read_options.h"
#include "read/sniffing.h"

namespace mlog {

Likeness sniff_text(std::string_view head);
void read_text(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

// TensorFlow's stderr: records, trace lines and failures among any other output.
#pragma once

#include "formats/read_options.h"
#include "formats/sniffing.h"
#include "io/input.h"
#include "model/notice.h"

namespace mlog {

Likeness sniff_text(std::string_view head);
void read_text(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

// A Jupyter notebook. What its cells printed is a log; their source is not.
#pragma once

#include "formats/read_options.h"
#include "formats/sniffing.h"
#include "io/input.h"
#include "model/notice.h"

namespace mlog {

Likeness sniff_notebook(std::string_view head);
void read_notebook(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

#pragma once

#include <memory>
#include <string>

#include "formats/read_options.h"
#include "io/input.h"
#include "model/notice.h"
#include "model/record.h"

namespace mlog {

// Reads any format, once, front to back. Throws Error, with `name` in it, for input that cannot be used.
ReadResult read_log(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options,
                    RecordSink& sink);

}  // namespace mlog

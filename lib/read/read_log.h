#pragma once

#include <memory>
#include <string>

#include "io/byte_source.h"
#include "model/read_result.h"
#include "model/record_sink.h"
#include "read/read_options.h"

namespace mlog {

// Reads any format, once, front to back. Throws Error, with `name` in it, for input that cannot be used.
ReadResult read_log(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options,
                    RecordSink& sink);

}  // namespace mlog

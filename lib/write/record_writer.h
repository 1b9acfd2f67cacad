#pragma once

#include <memory>

#include "read/record_sink.h"
#include "write/output.h"

namespace mlog {

enum class StreamFormat : uint8_t { kDelimited, kText, kJsonLines };

// A sink that writes all it is given. memlog reads each of the formats back.
std::unique_ptr<RecordSink> make_record_writer(StreamFormat format, Output& output);

}  // namespace mlog

// Records and notices back to bytes, for `convert` and for a recording.
#pragma once

#include <cstdint>
#include <memory>

#include "io/output.h"
#include "model/notice.h"

namespace mlog {

enum class StreamFormat : uint8_t { kDelimited, kText, kJsonLines };

// A sink that writes all it is given. memlog reads each of the formats back.
std::unique_ptr<RecordSink> make_record_writer(StreamFormat format, Output& output);

}  // namespace mlog

// A log may be compressed, or saved as UTF-16. Its first bytes say so, whatever its name, and readers never see that.
#pragma once

#include <memory>

#include "io/input.h"

namespace mlog {

// Undoes gzip, zstd and UTF-16, each told by its first bytes.
std::unique_ptr<PeekableSource> decode(std::unique_ptr<ByteSource> source);

}  // namespace mlog

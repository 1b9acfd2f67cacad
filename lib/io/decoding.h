#pragma once

#include <memory>

#include "io/input.h"

namespace mlog {

// Undoes gzip, zstd and UTF-16, each told by its first bytes.
std::unique_ptr<PeekableSource> decode(std::unique_ptr<ByteSource> source);

}  // namespace mlog

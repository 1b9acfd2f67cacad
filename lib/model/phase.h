#pragma once

#include <cstdint>

namespace mlog {

// The part of a job that made a buffer.
enum class Phase : uint8_t {
  kUnknown,
  kInput,
  kForward,  // Any op that is in none of the others.
  kBackward,
  kUpdate,
  kInFunction,  // Some function was running, and the log does not show which of its ops.
};

}  // namespace mlog

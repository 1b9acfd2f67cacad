#pragma once

#include <cstdint>
#include <string>

namespace mlog {

enum class DefectKind : uint8_t {
  kDamagedRecords,
  kTruncated,
  kUnreadInput,
  kOversizedLines,
  kInvalidSizes,
  kUnknownRecords,
  kAmbiguousRecords,
  kMultipleProcesses,
  kUnmatchedStepMarker,
};

// Something that a reader found wrong with its input.
struct Defect {
  DefectKind kind;
  int64_t count;
  std::string detail;  // What and where. A stream stores these words, so they are the reader's and not a view's.
};

}  // namespace mlog

// The one registry of everything that can make a figure less than exact.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "read/notice.h"

namespace mlog {

// Worst first.
enum class Severity : uint8_t {
  kUntrusted,   // The answer cannot be trusted.
  kIncomplete,  // Part of the input is lost. --strict refuses it.
  kCaution,     // Some figure is missing or approximate.
  kNote,        // Normal in small numbers.
};

enum class Anomaly : uint8_t {
  kMultipleProcesses,
  kMultipleRuns,
  kLowCoverage,
  kUnsizedGrowth,
  kTruncated,
  kUnreadInput,
  kDamagedRecords,
  kOversizedLines,
  kInvalidSizes,
  kUnknownRecords,
  kAmbiguousRecords,
  kNoAllocationIds,
  kUnmatchedStepMarker,
  kBufferedStepMarkers,
  kSkippedStepMarkers,
  kJobFailed,
  kNoSteps,
  kInferredGrowth,
  kUntracedXla,
  kIncompleteDump,
  kRoundedSizes,
  kEstimatedSizes,
  kUnmatchedFrees,
  kRecordsWithoutId,
  kIdGaps,
  kIdCollisions,
};

struct AnomalyInfo {
  std::string_view code;
  Severity severity;
  std::string_view advice;  // What it means for the figures, and the remedy.
};

const AnomalyInfo& describe(Anomaly anomaly);
std::span<const AnomalyInfo> all_anomalies();

struct Warning {
  Anomaly anomaly;
  int64_t count;
  std::string detail;                      // What was seen, as a phrase.
  std::optional<std::string> allocator{};  // Absent: it concerns the whole log.

  std::string_view code() const { return describe(anomaly).code; }
  Severity severity() const { return describe(anomaly).severity; }
  std::string message() const;
};

using Warnings = std::vector<Warning>;

// Defects of one kind make one warning.
void add_defect(Warnings& warnings, const Defect& defect);
void sort_worst_first(Warnings& warnings);
bool has(const Warnings& warnings, Anomaly anomaly);

}  // namespace mlog

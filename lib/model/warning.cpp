#include "model/warning.h"

#include <algorithm>
#include <utility>

#include "base/variant.h"

namespace mlog {

template struct CompiledOnce<AnyParticulars>;

Severity Warning::severity() const {
  switch (anomaly) {
    case Anomaly::kMultipleProcesses:
    case Anomaly::kOtherProcesses:
    case Anomaly::kMultipleRuns:
    case Anomaly::kLowCoverage:
    case Anomaly::kUnsizedGrowth:
      return Severity::kUntrusted;
    case Anomaly::kTruncated:
    case Anomaly::kUnreadInput:
    case Anomaly::kDamagedRecords:
    case Anomaly::kOversizedLines:
    case Anomaly::kInvalidSizes:
      return Severity::kIncomplete;
    case Anomaly::kUnknownRecords:
    case Anomaly::kAmbiguousRecords:
    case Anomaly::kNoAllocationIds:
    case Anomaly::kUnmatchedStepMarker:
    case Anomaly::kBufferedStepMarkers:
    case Anomaly::kSkippedStepMarkers:
    case Anomaly::kJobFailed:
    case Anomaly::kAgentFailed:
    case Anomaly::kSnapshot:
    case Anomaly::kLiveArraysOnly:
    case Anomaly::kNoSteps:
    case Anomaly::kPartialSteps:
    case Anomaly::kInferredGrowth:
    case Anomaly::kOtherMalloc:
    case Anomaly::kUntracedXla:
    case Anomaly::kOpaqueBlock:
    case Anomaly::kIncompleteDump:
      return Severity::kCaution;
    case Anomaly::kFolded:
    case Anomaly::kComputedPeak:
    case Anomaly::kCachedProgram:
    case Anomaly::kRoundedSizes:
    case Anomaly::kEstimatedSizes:
    case Anomaly::kUnmatchedFrees:
    case Anomaly::kRecordsWithoutId:
    case Anomaly::kIdGaps:
    case Anomaly::kIdCollisions:
      return Severity::kNote;
  }
  unreachable();
}

void append_detail(std::string& details, std::string_view more) {
  constexpr size_t kLongEnough = 200;
  if (more.empty() || details.size() >= kLongEnough) return;
  if (!details.empty()) details += "; ";
  details += more;
}

void add_warnings(Warnings& all, const Warnings& more, const std::string& file) {
  for (const Warning& warning : more) all.emplace_back(warning).file = file;
}

void sort_worst_first(Warnings& warnings) {
  std::ranges::stable_sort(warnings, {},
                           [](const Warning& warning) { return std::pair(warning.severity(), warning.anomaly); });
}

bool has_warning(const Warnings& warnings, Anomaly anomaly) {
  return std::ranges::find(warnings, anomaly, &Warning::anomaly) != warnings.end();
}

const Warning* find_lost_input(const Warnings& warnings) {
  for (const Warning& warning : warnings) {
    if (warning.severity() == Severity::kIncomplete) return &warning;
  }
  return nullptr;
}

}  // namespace mlog

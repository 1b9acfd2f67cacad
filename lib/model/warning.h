// Everything that can make a figure less than exact. answer/warning_words.cpp has each one's code and remedy.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/variant.h"
#include "model/failure.h"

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
  std::string detail;  // What and where. A stream stores these words, so they are the reader's and not an answer's.
};

// Worst first.
enum class Severity : uint8_t {
  kUntrusted,   // The answer cannot be trusted.
  kIncomplete,  // Part of the input is lost. --strict refuses it.
  kCaution,     // Some figure is missing or approximate.
  kNote,        // Normal in small numbers.
};

// Warnings of one severity are listed in this order.
enum class Anomaly : uint8_t {
  kMultipleProcesses,
  kOtherProcesses,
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
  kAgentFailed,
  kSnapshot,
  kLiveArraysOnly,
  kNoSteps,
  kPartialSteps,
  kInferredGrowth,
  kOtherMalloc,
  kUntracedXla,
  kOpaqueBlock,
  kIncompleteDump,
  kFolded,
  kComputedPeak,
  kCachedProgram,
  kRoundedSizes,
  kEstimatedSizes,
  kUnmatchedFrees,
  kRecordsWithoutId,
  kIdGaps,
  kIdCollisions,
};

// What was seen, where a warning's anomaly, count and allocator do not tell it all.
namespace seen {

struct SeveralCounters {};
struct FewLogged {
  int64_t logged;  // The warning's count is of the allocations that are not.
};
struct OnlyXla {};
struct OnlyLargeBuffers {};
struct CutRecording {
  int signal;                      // 0: it just stops.
  std::optional<int64_t> records;  // Known only to a replay.
};
struct OverflowingSizes {
  int64_t records;
};
struct UnknownKinds {
  int64_t records;
};
struct DamagedFold {};
struct FoldedSteps {
  int64_t steps;        // In all. The warning's count is of those that have only their totals.
  int64_t longest_run;  // Of steps that share theirs.
  bool has_piles;
  std::vector<std::pair<int64_t, int64_t>> whole;  // The first and last number of each row that has every event.
};
struct MostWithoutId {};
struct NoLines {};
struct OutOfMemory {};
struct ExitStatus {
  int status;
};
struct LostWorkers {};
struct HookOff {
  std::string hook;
  std::string error;
};
struct CachedPrograms {
  std::vector<std::string> functions;
};
struct PileWithoutFrees {
  std::string kernel;
};
struct MissingChunks {
  int64_t failure;
  bool has_some;
};
struct RoundedFigures {
  int64_t failure;
  std::vector<FailureFigure> figures;
};

}  // namespace seen

using AnyParticulars =
    std::variant<std::monostate, seen::SeveralCounters, seen::FewLogged, seen::OnlyXla, seen::OnlyLargeBuffers,
                 seen::CutRecording, seen::OverflowingSizes, seen::UnknownKinds, seen::MostWithoutId, seen::NoLines,
                 seen::OutOfMemory, seen::ExitStatus, seen::LostWorkers, seen::HookOff, seen::PileWithoutFrees,
                 seen::CachedPrograms, seen::MissingChunks, seen::RoundedFigures, seen::DamagedFold, seen::FoldedSteps>;
extern template struct CompiledOnce<AnyParticulars>;
using Particulars = CompiledOnce<AnyParticulars>;

struct Warning {
  Anomaly anomaly;
  int64_t count = 1;
  Particulars particulars{};
  std::optional<std::string> allocator{};  // Absent: it concerns the whole log.
  std::string defect_details{};            // Of the reader's defects that it stands for.
  std::string file{};                      // Only in an answer about several logs.
  bool changes_nothing = false;            // A note that leaves the figures as they are, and so is only for programs.

  Severity severity() const;
  // Whether it bears on a question about this allocator, or about all of them.
  bool concerns(const std::optional<std::string>& asked_about) const {
    return !asked_about || !allocator || allocator == asked_about;
  }
};

using Warnings = std::vector<Warning>;

// Joins details with semicolons, and leaves out those that would only make a long list longer.
void append_detail(std::string& details, std::string_view more);

void add_warnings(Warnings& all, const Warnings& more, const std::string& file = "");
void sort_worst_first(Warnings& warnings);
bool has_warning(const Warnings& warnings, Anomaly anomaly);
// The first warning that part of the input is lost; null if it is whole.
const Warning* find_lost_input(const Warnings& warnings);

}  // namespace mlog

#include "replay/anomalies.h"

#include <algorithm>
#include <array>

namespace mlog {
namespace {

using enum Severity;

// In the order of Anomaly.
constexpr std::array<AnomalyInfo, 26> kRegistry{{
    {"multiple_processes", kUntrusted,
     "Their ids collide, so the figures are a blend. Pick one with --lines REGEX, or give each process its own log."},
    {"multiple_runs", kUntrusted, "The last is analysed; pick one with --run N."},
    {"low_coverage", kUntrusted,
     "Eager ops and XLA do not log them, so the real peak is higher and a leak may be hidden. Capture the run with "
     "`memlog record` (on a CPU, add --cpu-bfc)."},
    {"unsized_growth", kUntrusted,
     "That is how a leak of eager tensors looks, and these figures leave it out. To see the sizes, capture the run "
     "with `memlog record` (on a CPU, add --cpu-bfc)."},
    {"truncated", kIncomplete, "Everything before the cut is analysed."},
    {"unread_input", kIncomplete, "What came before is analysed. Copy or capture the file again for the rest."},
    {"damaged_records", kIncomplete, "The rest is analysed. Save stderr straight to a file to keep records whole."},
    {"oversized_lines", kIncomplete, "The rest is analysed. Check that the file's line breaks are intact."},
    {"invalid_sizes", kIncomplete, "The rest is analysed. Check the program that wrote the log."},
    {"unknown_records", kCaution, "A newer memlog may read them."},
    {"ambiguous_records", kCaution, "The two have the same fields. Wrap the messages in memlog.Record to be sure."},
    {"no_allocation_ids", kCaution,
     "Its frees cannot be matched, so its peak and leaks are unknown. Unset TF_GPU_ALLOCATOR; on a CPU, use "
     "TensorFlow 1.14 or later."},
    {"unmatched_step_marker", kCaution,
     "Steps come from the records instead. A marker is sought in the program's own output: by `record`, or in a text "
     "log that includes stdout."},
    {"buffered_step_markers", kCaution,
     "Python buffers `print`, so the steps are misplaced. Run the job with PYTHONUNBUFFERED=1."},
    {"skipped_step_markers", kCaution,
     "Those steps count with the one before. If a progress bar is in the way, print a newline before the marker, or "
     "drop the ^ from its pattern."},
    {"job_failed", kCaution, "The rules judge only the part that ran."},
    {"no_steps", kCaution,
     "Growth cannot be judged without them. Print a line at the start of each step, and name it with --step-marker; or "
     "pick calls with --step-kernel."},
    {"inferred_growth", kCaution,
     "XLA does not log its frees, so this may or may not be a leak. Capture the run with `memlog record` to settle "
     "it."},
    {"untraced_xla", kCaution,
     "Its memory is mostly missing from these figures. Capture the run with `memlog record`."},
    {"incomplete_dump", kCaution, "Figures that need the chunks are unknown. Use the whole log if you have it."},
    {"rounded_sizes", kNote, "They are good to the last printed digit."},
    {"estimated_sizes", kNote,
     "The trace gives requests, not chunk sizes, so these follow from the allocator's split rule and figures may be "
     "slightly off."},
    {"unmatched_frees", kNote,
     "Their allocations are not in the log: eager ops show those only in the allocator's trace."},
    {"records_without_id", kNote,
     "They cannot be matched, and stay out of peaks and leaks. Feeds and constants often lack one."},
    {"id_gaps", kNote,
     "They are scratch memory, eager ops or XLA, so the real peak may be higher. `memlog record` sees them."},
    {"id_collisions", kNote, "Each replaced the live buffer with its id. Many mean that logs or devices are mixed."},
}};
static_assert(kRegistry.size() == static_cast<size_t>(Anomaly::kIdCollisions) + 1);

// In the order of DefectKind.
constexpr std::array kDefects{Anomaly::kDamagedRecords,   Anomaly::kTruncated,         Anomaly::kUnreadInput,
                              Anomaly::kOversizedLines,   Anomaly::kInvalidSizes,      Anomaly::kUnknownRecords,
                              Anomaly::kAmbiguousRecords, Anomaly::kMultipleProcesses, Anomaly::kUnmatchedStepMarker};

}  // namespace

const AnomalyInfo& describe(Anomaly anomaly) { return kRegistry.at(static_cast<size_t>(anomaly)); }
std::span<const AnomalyInfo> all_anomalies() { return kRegistry; }

std::string Warning::message() const { return std::string(detail).append(". ").append(describe(anomaly).advice); }

void add_defect(Warnings& warnings, const Defect& defect) {
  constexpr size_t kLongEnough = 200;
  const Anomaly anomaly = kDefects.at(static_cast<size_t>(defect.kind));
  const auto earlier = std::ranges::find(warnings, anomaly, &Warning::anomaly);
  if (earlier == warnings.end()) return warnings.push_back({anomaly, defect.count, defect.detail});
  earlier->count += defect.count;
  if (earlier->detail.size() < kLongEnough) earlier->detail += "; " + defect.detail;
}

void sort_worst_first(Warnings& warnings) { std::ranges::stable_sort(warnings, {}, &Warning::anomaly); }

bool has(const Warnings& warnings, Anomaly anomaly) {
  return std::ranges::find(warnings, anomaly, &Warning::anomaly) != warnings.end();
}

}  // namespace mlog

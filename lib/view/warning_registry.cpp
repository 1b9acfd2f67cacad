#include "view/warning_registry.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/unreachable.h"
#include "view/name_words.h"

namespace mlog {

WarningEntry look_up_warning(const Warning& warning) {
  const int64_t count = warning.count;
  const std::string allocator = short_allocator_name(warning.allocator.value_or(""));
  switch (warning.anomaly) {
    case Anomaly::kMultipleProcesses:
      return {"multiple_processes", "",
              "Their ids collide, so the figures are a blend. Pick one with --lines REGEX, or give each process its "
              "own log."};
    case Anomaly::kOtherProcesses:
      return {"multiple_processes",
              fmt::format("the recording holds {} processes, and this is only one of them", count),
              "`leaks` takes the one that leaks most, and other commands the last. Pick one with --process N; "
              "`summary` and `check` report on all."};
    case Anomaly::kMultipleRuns:
      return {"multiple_runs", fmt::format("the log holds {} runs, one after another", count),
              "The last is analysed; pick one with --run N."};
    case Anomaly::kLowCoverage:
      return {"low_coverage", "",
              "Eager ops and XLA do not log them, so the real peak is higher and a leak may be hidden. Capture the run "
              "with `memlog record`."};
    case Anomaly::kUnsizedGrowth:
      return {"unsized_growth",
              fmt::format("buffers of unknown size pile up on {}: {} each drew some that were freed only at exit",
                          allocator, count_of(count, "step")),
              "That is how a leak of eager tensors looks, and these figures leave it out. To see the sizes, capture "
              "the run with `memlog record`."};
    case Anomaly::kTruncated:
      return {"truncated", "", "Everything before the cut is analysed."};
    case Anomaly::kUnreadInput:
      return {"unread_input", "", "What came before is analysed. Copy or capture the file again for the rest."};
    case Anomaly::kDamagedRecords:
      return {"damaged_records", "", "The rest is analysed. Save stderr straight to a file to keep records whole."};
    case Anomaly::kOversizedLines:
      return {"oversized_lines", "", "The rest is analysed. Check that the file's line breaks are intact."};
    case Anomaly::kInvalidSizes:
      return {"invalid_sizes", "", "The rest is analysed. Check the program that wrote the log."};
    case Anomaly::kUnknownRecords:
      return {"unknown_records", "", "A newer memlog may read them."};
    case Anomaly::kAmbiguousRecords:
      return {"ambiguous_records", "",
              "Several kinds have the same fields. Wrap the messages in memlog.Record to be sure."};
    case Anomaly::kNoAllocationIds:
      return {"no_allocation_ids", allocator + " gives no allocation ids",
              "Its frees cannot be matched, so its peak and leaks are unknown. Unset TF_GPU_ALLOCATOR; on a CPU, use "
              "TensorFlow 1.14 or later."};
    case Anomaly::kUnmatchedStepMarker:
      return {"unmatched_step_marker", "",
              "Steps come from the records instead. A marker is sought in the program's own output: by `record`, or in "
              "a text log that includes stdout."};
    case Anomaly::kBufferedStepMarkers:
      return {"buffered_step_markers",
              count_of(count, "step marker") + " arrived in bunches, with no records between them",
              "Python buffers `print`, so the steps are misplaced. Run the job with PYTHONUNBUFFERED=1."};
    case Anomaly::kSkippedStepMarkers:
      return {"skipped_step_markers", "the step numbers jump ahead in " + count_of(count, "place"),
              "Those steps count with the one before. If a progress bar is in the way, print a newline before the "
              "marker, or drop the ^ from its pattern."};
    case Anomaly::kJobFailed:
      return {"job_failed", "", "The rules see only the part that ran."};
    case Anomaly::kAgentFailed:
      return {"agent_failed", "",
              "From there on, the steps, lines or holders that it reports are missing. The bytes are not affected."};
    case Anomaly::kNoSteps:
      return {"no_steps", "the log shows no steps",
              "An eager or XLA loop leaves none. If `memlog record` does not find it either, print a line at the start "
              "of each step, and name it with --step-marker."};
    case Anomaly::kPartialSteps:
      return {"partial_steps", fmt::format("most of the run's work is outside the {} found", count_of(count, "step")),
              "The real loop is probably eager or XLA, so no leak verdict rests on these. If `memlog record` does not "
              "find it either, print a line at the start of each step, and name it with --step-marker."};
    case Anomaly::kInferredGrowth:
      return {"inferred_growth", "",
              "XLA does not log its frees, so this may or may not be a leak. Capture the run with `memlog record` to "
              "settle it."};
    case Anomaly::kUntracedXla:
      return {"untraced_xla", "the job uses XLA",
              "What the log does not show is missing from these figures. Capture the run with `memlog record`."};
    case Anomaly::kOpaqueBlock:
      return {"opaque_block", "the runs do not show the inside of XLA's block",
              "It may grow faster than they suggest, so the peak may be higher, and the largest batch smaller. Record "
              "them again with `memlog record`, or add a run at a larger batch."};
    case Anomaly::kIncompleteDump:
      return {"incomplete_dump", "", "Figures that need the chunks are unknown. Use the whole log if you have it."};
    case Anomaly::kRoundedSizes:
      return {"rounded_sizes", "", "They are good to the last printed digit."};
    case Anomaly::kEstimatedSizes:
      return {"estimated_sizes", count_of(count, "estimated size") + " on " + allocator,
              "The trace gives requests, not chunk sizes, so these follow from the allocator's split rule and figures "
              "may be slightly off."};
    case Anomaly::kUnmatchedFrees:
      return {"unmatched_frees", count_of(count, "unmatched free"),
              "Their allocations are not in the log: eager ops show those only in the allocator's trace."};
    case Anomaly::kRecordsWithoutId:
      return {"records_without_id", count_of(count, "record") + " without an id",
              "They cannot be matched, and stay out of peaks and leaks. Feeds and constants often lack one."};
    case Anomaly::kIdGaps:
      return {"id_gaps", count_of(count, "unlogged allocation"),
              "They are scratch memory, eager ops or XLA, so the real peak may be higher. `memlog record` sees them."};
    case Anomaly::kIdCollisions:
      return {"id_collisions", count_of(count, "id collision"),
              "Each replaced the live buffer with its id. Many mean that logs or devices are mixed."};
  }
  unreachable();
}

}  // namespace mlog

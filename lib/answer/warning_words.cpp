#include "answer/warning_words.h"

#include <fmt/format.h>

#include <csignal>
#include <map>
#include <set>

#include "base/text.h"
#include "base/variant.h"
#include "render/table.h"
#include "tf/allocators.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

struct WarningEntry {
  std::string_view code;
  std::string usual_detail;  // For a warning without particulars. Empty where a reader's defect has the words.
  std::string_view advice;   // What it means for the figures, and the remedy.
};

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
              "`oom` and `report` take the first that failed. Else `leaks` and `report` take the one that leaks most, "
              "and other commands the last. Pick one with --process N; `summary` and `check` report on all."};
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
              "From there on, the steps, lines or holders that it reports are missing. The bytes that an allocator "
              "logs are not affected."};
    case Anomaly::kSnapshot:
      return {"snapshot", "the profile shows the arrays of one moment",
              "It has no steps and no temporaries, so the job's peak is higher. `memlog diff` compares two, and "
              "`memlog record` follows the whole job."};
    case Anomaly::kLiveArraysOnly:
      return {"live_arrays_only", "the agent could not follow JAX's calls, and has only looked at its live arrays",
              "So the peak lacks the programs' temporaries, and all arrays that go within a step. A later memlog may "
              "know this version of JAX."};
    case Anomaly::kFolded:
      return {"folded", "",
              "Peaks, leaks and totals are for the whole run. `record --max-size` sets how much is kept."};
    case Anomaly::kComputedPeak:
      return {"computed_peak", "sizes and peaks are computed from JAX's arrays and programs",
              "No allocator logs them on this device. They are what the job needs with one call running at a time; "
              "calls that wait in JAX's queue take more, which the RSS shows."};
    case Anomaly::kCachedProgram:
      return {"cached_program", "",
              "XLA gives its plan only when it compiles. The block's size is right. To see its parts, record with "
              "JAX_ENABLE_COMPILATION_CACHE=false."};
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
    case Anomaly::kOtherMalloc:
      return {"other_malloc", "the job has another malloc than the C library's",
              "So its free bytes, its cached kernels and the native part of its graphs cannot be measured."};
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
              "The trace gives requests, not chunk sizes, so these follow from the allocator's split rule. Their "
              "padding may be off."};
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

std::string_view figure_name(FailureFigure figure) {
  switch (figure) {
    case FailureFigure::kRequest:
      return "request";
    case FailureFigure::kLimit:
      return "limit";
    case FailureFigure::kInUse:
      return "bytes in use";
    case FailureFigure::kPadding:
      return "padding";
    case FailureFigure::kProgram:
      return "program";
  }
  unreachable();
}

std::string severity_name(Severity severity) {
  switch (severity) {
    case Severity::kUntrusted:
      return "untrusted";
    case Severity::kIncomplete:
      return "incomplete";
    case Severity::kCaution:
      return "caution";
    case Severity::kNote:
      return "note";
  }
  unreachable();
}

std::string describe_cut(const seen::CutRecording& cut) {
  if (!cut.records) return "the recorded job did not finish";
  const std::string records = count_of(*cut.records, "record");
  if (cut.signal == 0) return "the recording stops without its end record after " + records;
  return fmt::format("signal {} killed the job after {}", cut.signal, records);
}

std::string describe_exit_status(int status) {
  constexpr int kBeforeSignals = 128;
  std::string text = fmt::format("the job ended with exit status {}", status);
  if (status <= kBeforeSignals || status > kBeforeSignals + SIGRTMAX) return text;
  return text + fmt::format(", which is how a shell reports a kill by signal {}", status - kBeforeSignals);
}

std::string describe_missing_chunks(const seen::MissingChunks& chunks) {
  if (chunks.has_some) return fmt::format("the chunks of failure {} do not add up to its totals", chunks.failure);
  return fmt::format("the log lists no chunks for failure {}", chunks.failure);
}

std::string describe_rounding(const seen::RoundedFigures& rounded) {
  std::vector<std::string> names;
  names.reserve(rounded.figures.size());
  for (const FailureFigure figure : rounded.figures) names.emplace_back(figure_name(figure));
  return fmt::format("rounded sizes in failure {} ({})", rounded.failure, joined(names, ", "));
}

std::string describe_folded_steps(int64_t count, const seen::FoldedSteps& folded) {
  constexpr size_t kMostListed = 6;
  std::string text = "the recording is folded: ";
  if (count == 0) return text + "there are only totals for a part of it";
  text += fmt::format("there are only totals for {} of its {}", with_commas(count), count_of(folded.steps, "step"));
  if (folded.longest_run > 1) text += fmt::format(", in runs of up to {}", with_commas(folded.longest_run));
  if (folded.has_piles) text += ", and the buffers that piled up in them have no ids";
  std::vector<std::string> whole;
  for (const auto& [first, last] : folded.whole)
    whole.push_back(first == last ? std::to_string(first) : fmt::format("{}..{}", first, last));
  if (!whole.empty()) text += fmt::format(" (every event is kept for {})", list_some(whole, kMostListed));
  return text;
}

std::string describe_particulars(const Warning& warning) {
  using std::string;
  const string allocator = short_allocator_name(warning.allocator.value_or(""));
  return std::visit(
      Overloaded{
          [&](std::monostate) { return look_up_warning(warning).usual_detail; },
          [](seen::SeveralCounters) {
            return string(
                "the allocation ids come from more than one counter, as when several processes write to one log");
          },
          [&](seen::FewLogged few) {
            return fmt::format("most allocations on {} are not in the log: at least {}, against {} that are", allocator,
                               with_commas(warning.count), with_commas(few.logged));
          },
          [](seen::OnlyXla) { return string("the job runs in XLA, and none of those allocations is in the log"); },
          [](seen::OnlyLargeBuffers) {
            return string("the job uses XLA, and oneDNN's allocator shows only its buffers of 256 KiB or more");
          },
          [](const seen::CutRecording& cut) { return describe_cut(cut); },
          [](seen::OverflowingSizes sizes) {
            return count_of(sizes.records, "record") + " skipped because the sizes overflow";
          },
          [](seen::UnknownKinds kinds) { return count_of(kinds.records, "record") + " of an unknown kind skipped"; },
          [](seen::DamagedFold) { return string("the totals of some folded steps are damaged, and were skipped"); },
          [&](const seen::FoldedSteps& folded) { return describe_folded_steps(warning.count, folded); },
          [&](seen::MostWithoutId) { return fmt::format("most of what {} allocates has no id", allocator); },
          [](seen::NoLines) { return string("this log has no lines for --step-marker to match"); },
          [](seen::OutOfMemory) { return string("the job ran out of memory; `memlog oom` says why"); },
          [](seen::ExitStatus end) { return describe_exit_status(end.status); },
          [](seen::LostWorkers) { return string("a worker of the job was killed, or failed"); },
          [](const seen::HookOff& off) { return describe_hook_failure(off.hook, off.error); },
          [](const seen::PileWithoutFrees& pile) { return describe_pile_without_frees(pile.kernel); },
          [](const seen::CachedPrograms& cached) {
            return fmt::format("XLA's block has no parts for `{}`, which came from JAX's persistent cache",
                               list_some(cached.functions, 3));
          },
          [](const seen::MissingChunks& chunks) { return describe_missing_chunks(chunks); },
          [](const seen::RoundedFigures& rounded) { return describe_rounding(rounded); },
      },
      warning.particulars);
}

std::string with_file(const std::string& file, const std::string& text) {
  if (file.empty()) return text;
  return file + ": " + text;
}

}  // namespace

std::string warning_message(const Warning& warning) {
  return with_file(warning.file, fmt::format("{}. {}", warning_detail(warning), look_up_warning(warning).advice));
}

std::string_view warning_code(const Warning& warning) { return look_up_warning(warning).code; }

std::string warning_detail(const Warning& warning) {
  std::string detail = warning.defect_details;
  append_detail(detail, describe_particulars(warning));
  return detail;
}

std::string describe_hook_failure(std::string_view hook, std::string_view error) {
  return fmt::format("the agent's hooks for {} failed, and turned themselves off ({})", hook, error);
}

std::string describe_pile_without_frees(std::string_view kernel) {
  return fmt::format("results of {} pile up with no free in the log", short_kernel_name(kernel));
}

TablePtr warnings_table(const Warnings& warnings) {
  using Row = Warning;
  return make_table<Row>(warnings, {{"code", "", [](const Row& row) { return std::string(warning_code(row)); }},
                                    {"severity", "", [](const Row& row) { return severity_name(row.severity()); }},
                                    {"count", "", [](const Row& row) { return Count{row.count}; }},
                                    {"allocator", "", [](const Row& row) { return maybe<std::string>(row.allocator); }},
                                    {"message", "", warning_message}});
}

std::vector<std::string> serious_warning_lines(const Warnings& warnings) {
  // One for each GPU of a machine. JSON has the rest.
  constexpr int kMostOfOneKind = 8;
  std::vector<std::string> lines;
  std::map<Anomaly, int> times_seen;
  for (const Warning& row : warnings) {
    if (row.severity() == Severity::kNote) continue;
    ++times_seen[row.anomaly];
    if (times_seen[row.anomaly] > kMostOfOneKind) continue;
    lines.push_back(printable(fmt::format("warning: {} [{}]", warning_message(row), warning_code(row))));
  }
  return lines;
}

// The notes of the first file that has any stand for all.
std::optional<std::string> notes_line(const Warnings& warnings) {
  constexpr size_t kMostNotes = 5;
  std::optional<std::string> noted_file;
  std::set<Anomaly> noted;
  std::vector<std::string> notes;
  for (const Warning& warning : warnings) {
    if (warning.severity() != Severity::kNote || warning.changes_nothing) continue;
    if (!noted_file) noted_file = warning.file;
    if (warning.file == noted_file && noted.insert(warning.anomaly).second) notes.push_back(warning_detail(warning));
  }
  if (!noted_file) return std::nullopt;
  return printable(fmt::format("note: {} (--json explains).", with_file(*noted_file, list_some(notes, kMostNotes))));
}

}  // namespace mlog

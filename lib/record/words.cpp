#include "record/words.h"

#include <fmt/ranges.h>

#include "answer/labels.h"
#include "base/text.h"

namespace mlog {
namespace {

std::string list_processes(std::span<const pid_t> processes) {
  constexpr size_t kMostListed = 4;
  std::vector<std::string> pids;
  for (const pid_t process : processes) pids.push_back(std::to_string(process));
  return "pid " + list_some(pids, kMostListed);
}

std::string explain_miss(Miss how) {
  const std::string way_in =
      "The agent needs Python 3.8 or later without -I, -E or -S, and a launcher that only adds to PYTHONPATH, as in "
      "PYTHONPATH=src:$PYTHONPATH";
  switch (how) {
    case Miss::kNoAgent:
      return "it lacks the agent. " + way_in + ". Otherwise, add --no-agent to read its standard error";
    case Miss::kRedirected:
      return "it lacks the agent, and its standard error goes elsewhere. " + way_in;
    case Miss::kLoggingOff:
      return "it lacks the agent, and TF_CPP_MIN_LOG_LEVEL or TF_CPP_VMODULE hides its log. " + way_in;
    case Miss::kNoChannel:
      return "it cannot share memory with memlog. It must run as the same user, and `ulimit -f` and `ulimit -n` must "
             "allow it a file of 3 MiB";
  }
  unreachable();
}

std::string describe_empty_recording(const Recording& recording, const RecordingOptions& options) {
  std::string text = "recorded nothing";
  if (recording.kept_old_file) text += fmt::format(", and left {} as it was", options.path);
  if (recording.end.shell_status() != 0)
    return text + ". The command failed, perhaps before TensorFlow allocated anything.";
  if (recording.missed_a_process) return text + ".";
  if (recording.saw_agent) return text + ". The job imported TensorFlow, but ran no op.";
  if (recording.saw_channel) return text + ". The job ran only JAX, whose allocator has a trace only on a GPU.";
  if (!options.agent) {
    return text +
           ". Either no TensorFlow op ran, or the program redirects stderr, or it sets TF_CPP_MIN_LOG_LEVEL or "
           "TF_CPP_VMODULE itself.";
  }
  return text +
         ". No process of the job imported TensorFlow. If one did on another host, put `record` inside the launcher.";
}

std::string describe_counts(const Recording& recording, const RecordingOptions& options) {
  std::vector<std::string> counts;
  if (recording.records > 0 || recording.traced_allocations == 0)
    counts.push_back(count_of(recording.records, "record"));
  if (recording.traced_allocations > 0) counts.push_back(count_of(recording.traced_allocations, "traced allocation"));
  if (recording.steps > 0) counts.push_back(count_of(recording.steps, "step"));
  if (recording.failures > 0) counts.push_back(count_of(recording.failures, "out-of-memory failure"));
  std::string text = fmt::format("recorded {}", fmt::join(counts, ", "));
  if (recording.processes > 1) text += fmt::format(" from {} processes", recording.processes);
  if (const int64_t steps = recording.end.stopped_after_steps)
    text += ", and ended the job after " + count_of(steps, "step");
  if (options.limit != nullptr) {
    const std::string loop = options.limit->reached().value_or(StepsDone{}).loop_source;
    if (!loop.empty()) text += " of the loop at " + loop;
  }
  if (options.agent && !recording.saw_channel) {
    text +=
        ". The agent did not start, so there are no lines, holders or RSS: it needs TensorFlow on Python 3.8 or later, "
        "with our PYTHONPATH and without -I, -E or -S";
  }
  const std::string_view next = recording.failures > 0 ? "oom" : "summary";
  return fmt::format("{}. Next: memlog {} {}", text, next, path_in_command(options.path));
}

std::vector<std::string> describe_gaps(const Recording& recording, const RecordingOptions& options) {
  std::vector<std::string> gaps;
  if (options.step_marker && recording.steps == 0) {
    gaps.push_back(fmt::format("no line matched the step marker '{}'.", options.step_marker->expression()));
  }
  if (recording.steps > 0 && recording.processes > 1) {
    gaps.emplace_back(
        "a printed line does not say which process wrote it, so the step markers may be misplaced. Leave out "
        "--step-marker, or put `record` inside the launcher.");
  }
  const bool lacks_trace = recording.traced_allocations == 0 || !recording.saw_full_trace;
  if (options.logging.trace && lacks_trace && !recording.told_of_missing_trace) {
    gaps.push_back(describe_missing_trace(options));
  }
  return gaps;
}

}  // namespace

std::string describe_write_error(const Error& error) {
  return fmt::format("{} The job goes on, unrecorded.", error.what());
}

std::string describe_missing_trace(const RecordingOptions& options) {
  const std::string_view missing = options.logging.records == false ? "any tensor" : "eager ops and XLA";
  const std::string_view remedy = "It needs a recent TensorFlow, and TF_GPU_ALLOCATOR unset.";
  return fmt::format("this allocator has no full trace, so the recording can miss {}. {}", missing, remedy);
}

std::string describe_missed_process(pid_t process, Miss how) {
  return fmt::format("a process of the job (pid {}) runs TensorFlow and is not recorded, because {}.", process,
                     explain_miss(how));
}

std::string describe_wait(std::span<const pid_t> workers) {
  return fmt::format("the command has ended, and the recording goes on until its workers have too ({}).",
                     list_processes(workers));
}

std::vector<std::string> describe_recording(const Recording& recording, const RecordingOptions& options) {
  std::vector<std::string> lines;
  if (recording.saw_memory()) lines = describe_gaps(recording, options);
  if (!recording.whole) {
    lines.push_back(fmt::format("the recording in {} is incomplete, since writing it failed.", options.path));
  } else if (recording.saw_memory()) {
    lines.push_back(describe_counts(recording, options));
  } else {
    lines.push_back(describe_empty_recording(recording, options));
  }
  if (!recording.left_running.empty()) {
    lines.push_back(fmt::format("what the command left running is not recorded from here on ({}).",
                                list_processes(recording.left_running)));
  }
  if (recording.aborted_by_records) {
    lines.emplace_back(
        "TensorFlow aborted in its allocator, which its memory records can cause on a GPU. Record again with "
        "--no-records: kernels, bytes, steps and lines are all still there.");
  }
  return lines;
}

}  // namespace mlog

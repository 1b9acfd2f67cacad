#include "view/run_words.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/unreachable.h"

namespace mlog {

std::string describe_log(const Run& run) {
  std::string text = count_of(run.input.memory_records, "record");
  if (run.input.trace_events > 0) text += ", " + count_of(run.input.trace_events, "allocator event");
  text += ", " + count_of(std::ssize(run.steps.list), "step");
  if (run.run_count > 1) text += fmt::format(", run {} of {}", run.number, run.run_count);
  if (run.capture && run.capture->end) {
    const CaptureEnd& end = *run.capture->end;
    if (end.signal != 0) {
      text += fmt::format(", killed by signal {}", end.signal);
    } else {
      text += fmt::format(", exit status {}", end.exit_code);
    }
  }
  if (run.truncated()) text += ", cut off";
  return text;
}

std::string describe_step_source(const Steps& steps, const Names& names, const ReadResult& input) {
  switch (steps.source) {
    case StepSource::kNone:
      return "The log shows no steps.";
    case StepSource::kMarkers:
      if (input.is_profile) return "Steps are the profiler's.";
      return "Steps begin at the step markers.";
    case StepSource::kSessionIds:
      return "Steps are the calls of Session.run.";
    case StepSource::kMainLoop:
      return fmt::format("Steps are the calls of the function that runs {} ({}).", names[steps.loop.value().sample],
                         count_of(steps.loop.value().kernels, "kernel"));
    case StepSource::kStepKernel:
      return "Steps are the calls that run the --step-kernel.";
    case StepSource::kEachCall:
      return "No function recurs, so each call is a step.";
  }
  unreachable();
}

std::string step_source_name(StepSource source) {
  switch (source) {
    case StepSource::kNone:
      return "none";
    case StepSource::kMarkers:
      return "markers";
    case StepSource::kSessionIds:
      return "session_ids";
    case StepSource::kMainLoop:
      return "main_loop";
    case StepSource::kStepKernel:
      return "step_kernel";
    case StepSource::kEachCall:
      return "each_call";
  }
  unreachable();
}

std::string in_which_step(const Steps& steps, std::optional<StepIndex> step) {
  if (step) return fmt::format(" in step {}", steps.list[*step].number);
  if (steps.list.empty()) return "";
  return " before the first step";
}

}  // namespace mlog

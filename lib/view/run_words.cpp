#include "view/run_words.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/unreachable.h"
#include "view/name_words.h"

namespace mlog {
namespace {

// Keras's method, where the steps are its batches.
std::string_view loop_kind_name(LoopKind kind) {
  switch (kind) {
    case LoopKind::kUser:
      return "loop";
    case LoopKind::kTrain:
      return "fit";
    case LoopKind::kTest:
      return "evaluate";
    case LoopKind::kPredict:
      return "predict";
  }
  unreachable();
}

std::string describe_agent_loop(const AgentLoop& loop) {
  if (loop.kind == LoopKind::kUser) return fmt::format("Steps are the iterations of the loop at {}.", loop.source);
  std::string text = fmt::format("Steps are the batches of `{}`", loop_kind_name(loop.kind));
  if (!loop.source.empty()) text += " at " + loop.source;
  if (loop.validation_batches > 0)
    text += fmt::format(", not counting {} of validation data", with_commas(loop.validation_batches));
  return text + ".";
}

}  // namespace

std::string describe_log(const Run& run) {
  std::string text = count_of(run.input.memory_records, "record");
  if (run.input.trace_events > 0) text += ", " + count_of(run.input.trace_events, "allocator event");
  text += ", " + count_of(std::ssize(run.steps.list), "step");
  if (run.run_count > 1) text += fmt::format(", run {} of {}", run.number, run.run_count);
  if (run.capture && run.capture->end) {
    const CaptureEnd& end = *run.capture->end;
    if (end.stopped_after_steps > 0) {
      text += ", ended by --stop-after";
    } else if (end.signal != 0) {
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
      return fmt::format("Steps are the calls of the function that runs {} ({}).",
                         short_kernel_name(names[steps.loop.value().sample]),
                         count_of(steps.loop.value().kernels, "kernel"));
    case StepSource::kStepKernel:
      return "Steps are the calls that run the --step-kernel.";
    case StepSource::kEachCall:
      return "No function recurs, so each call is a step.";
    case StepSource::kAgentLoop:
      return describe_agent_loop(steps.agent_loop.value());
  }
  unreachable();
}

std::string step_source_name(const Steps& steps) {
  switch (steps.source) {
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
    case StepSource::kAgentLoop:
      return std::string(loop_kind_name(steps.agent_loop.value().kind));
  }
  unreachable();
}

std::string describe_peak_level(const Run& run, const Peak& peak, const std::string& size) {
  const std::string allocator = short_allocator_name((*run.names)[peak.allocator]);
  const std::string when = in_which_step(run.steps, peak.step);
  if (!run.accounts[peak.allocator].is_lower_bound) return fmt::format("{} peaked at {}{}.", allocator, size, when);
  return fmt::format("The peak of {} is unknown. The part that the log shows reached {}{}.", allocator, size, when);
}

std::string in_which_step(const Steps& steps, std::optional<StepIndex> step) {
  if (step) return fmt::format(" in step {}", steps.list[*step].number);
  if (steps.list.empty()) return "";
  return " before the first step";
}

}  // namespace mlog

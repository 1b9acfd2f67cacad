#include "answer/labels.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/variant.h"
#include "render/table.h"
#include "tf/allocators.h"
#include "tf/dtype.h"
#include "tf/kernels.h"
#include "tf/xla.h"

namespace mlog {
namespace {

bool shows_unnamed(const Table& table) {
  const auto kernels = std::ranges::find(table.columns(), "KERNEL", &ColumnInfo::heading);
  if (kernels == table.columns().end()) return false;
  const auto column = static_cast<size_t>(kernels - table.columns().begin());
  for (size_t row = 0; row < table.rows_for_people(); ++row) {
    if (is_label_by_size(for_people(table.cell(row, column)))) return true;
  }
  return false;
}

Value context_value(const Buffer* buffer) {
  if (buffer->special_step_id == 0) return {};
  return std::string(special_step_name(buffer->special_step_id));
}

// A profile's records are memlog's own restatement of it, so their number would say nothing.
std::string describe_contents(const Run& run) {
  if (run.input.is_profile) {
    int64_t allocations = 0;
    for (const Account& account : run.accounts.all) allocations += account.totals.count;
    return count_of(allocations, "profiled allocation");
  }
  std::string text = count_of(run.input.memory_records, "record");
  if (run.input.trace_events > 0) text += ", " + count_of(run.input.trace_events, "allocator event");
  return text;
}

std::string describe_agent_loops(const Phases& phases) {
  constexpr size_t kMostLoopsNamed = 3;
  std::vector<std::string> sources;
  std::set<std::string_view> named;
  int64_t validation_batches = 0;
  const Phase& main = *phases.main_loop();
  bool is_one_kind = true;
  for (const Phase& phase : phases.all) {
    if (phase.kind == PhaseKind::kValidation) validation_batches += phase.iterations;
    if (!phase.gives_steps) continue;
    if (phase.kind != main.kind) is_one_kind = false;
    if (!phase.source.empty() && named.insert(phase.source).second) sources.push_back(phase.source);
  }
  std::string text = fmt::format("Steps are the iterations of the {}", sources.size() > 1 ? "loops" : "loop");
  if (is_one_kind && main.kind != PhaseKind::kLoop)
    text = fmt::format("Steps are the batches of `{}`", phase_name(main));
  if (!sources.empty()) text += " at " + list_some(sources, kMostLoopsNamed);
  if (validation_batches > 0)
    text += fmt::format(", not counting {} of validation data", with_commas(validation_batches));
  return text + ".";
}

}  // namespace

Name kernel_name(const std::string& kernel) { return {kernel, short_kernel_name(kernel)}; }

Name kernel_name(const std::string& kernel, bool has_rest_of_block) {
  if (!has_rest_of_block || !is_label_by_size(kernel)) return kernel_name(kernel);
  return {kernel, std::string(kRestOfBlockLabel)};
}

Name allocator_name(const std::string& allocator) { return {allocator, short_allocator_name(allocator)}; }

// Its compiler has an allocator of its own.
bool uses_xla(const Run& run) {
  for (AllocatorId id; id.index < run.accounts.all.size(); ++id.index) {
    if (allocator_traits((*run.names)[id]).xla_compilation) return true;
  }
  return false;
}

std::optional<std::string> explain_unnamed(const Table& table, const Run& run) {
  if (!shows_unnamed(table)) return std::nullopt;
  if (run.input.memory_records == 0)
    return "Unnamed buffers are grouped by size: this log has the allocator's trace, and no records.";
  if (run.agent.has_agent && uses_xla(run))
    return "Unnamed buffers are XLA's: its results, the variables that it updates, and its temporaries.";
  if (run.agent.has_agent) return "Unnamed buffers are the scratch memory of kernels.";
  if (uses_xla(run))
    return "Unnamed buffers are XLA's temporaries and results, or those of eager ops. `memlog record` names them.";
  return "Unnamed buffers are the results of eager ops, or the scratch memory of kernels. `memlog record` names them.";
}

Value dtype_value(const Buffer* buffer) {
  if (buffer == nullptr) return {};
  return maybe<std::string>(dtype_name(buffer->dtype));
}

Value shape_value(const Names& names, const Buffer* buffer) {
  if (buffer == nullptr) return {};
  return maybe<Integers>(names[buffer->shape]);
}

std::string tensor_text(Dtype dtype, const std::optional<std::vector<int64_t>>& shape) {
  std::string text = dtype_name(dtype).value_or("");
  if (shape) text += in_brackets(*shape);
  return text;
}

Value tensor_value(const Names& names, const Buffer* buffer) {
  if (buffer == nullptr) return {};
  return unless_empty(tensor_text(buffer->dtype, names[buffer->shape]));
}

Value name_value(const Names& names, KernelId kernel) { return unless_empty(kernel_name(names[kernel])); }

std::string buffer_label(const Buffer& buffer, const Names& names) {
  if (buffer.origin == Origin::kRestOfBlock) return std::string(kRestOfBlockLabel);
  if (buffer.origin == Origin::kOpcodeInBlock) return "(XLA's " + names[buffer.kernel] + ")";
  if (block_of(buffer, names) != nullptr) return "(XLA's temporaries)";
  return short_kernel_name(names[buffer.kernel]);
}

std::string allocator_heading(const Accounts& accounts) { return shown_if(accounts.reported.size() > 1, "ALLOCATOR"); }

Columns<const Buffer*> buffer_columns(const Names& names, const Steps& steps, const Accounts& accounts) {
  using Row = const Buffer*;
  Columns<Row> columns{
      {"kernel", "KERNEL",
       [&](Row buffer) {
         return Name{names[buffer->kernel], buffer_label(*buffer, names)};
       }},
      {"bytes", "SIZE", [](Row buffer) { return Size{buffer->bytes}; }, kAddsUp},
      {"step", "STEP", [&](Row buffer) { return maybe<int64_t>(steps.number_at(buffer->owner, buffer->born)); }},
      {"", "TENSOR", [&](Row buffer) { return tensor_value(names, buffer); }},
      {"dtype", "", dtype_value},
      {"shape", "", [&](Row buffer) { return shape_value(names, buffer); }},
      {"later_name", "LATER NAME", [&](Row buffer) { return name_value(names, buffer->later_name); }},
      {"allocation_id", "ID", [](Row buffer) { return buffer->id == 0 ? Value{} : id_value(buffer->id); }},
      {"allocator", allocator_heading(accounts), [&](Row buffer) { return allocator_name(names[buffer->allocator]); }},
      {"requested_bytes", "", [](Row buffer) { return Size{buffer->requested}; }},
      {"address", "", [](Row buffer) { return nonzero_id(buffer->address); }},
      {"inferred", "", [](Row buffer) { return buffer->origin == Origin::kInferred; }},
      {"context", "", context_value},
  };
  return with_place(std::move(columns), [&](Row buffer) { return names[buffer->place]; });
}

std::string phase_name(const Phase& phase) {
  switch (phase.kind) {
    case PhaseKind::kLoop:
      return phase.gives_steps && phase.trains ? "training loop" : "loop";
    case PhaseKind::kEpochs:
    case PhaseKind::kFit:
      return "fit";
    case PhaseKind::kValidation:
      return "validation";
    case PhaseKind::kEvaluate:
      return "evaluate";
    case PhaseKind::kPredict:
      return "predict";
    case PhaseKind::kSuite:
      return "tests";
    case PhaseKind::kTest:
    case PhaseKind::kCell:
      return phase.name;
    case PhaseKind::kSetUp:
      return "set-up";
    case PhaseKind::kWrapUp:
      return "wrap-up";
  }
  unreachable();
}

std::string describe_phase(const Phases& phases, PhaseIndex index) {
  const Phase& phase = phases[index];
  std::string text = phase_name(phase);
  if (phase.kind == PhaseKind::kCell) return "cell " + text;
  if (phase.kind == PhaseKind::kLoop || phase.rounds.empty()) text = "the " + text;
  const bool is_method = phase.kind == PhaseKind::kEpochs || phase.is_kerass_batches();
  if (is_method && phase.kind != PhaseKind::kValidation) text = "`" + text + "`";
  if (!phase.source.empty()) text += " at " + phase.source;
  if (const PhaseIndex test = phases.test_around(phase.parent); test != kNoPhase) text += " in " + phases[test].name;
  return text;
}

std::string unit_of(const Phases& phases, PhaseIndex loop) {
  if (loop == kNoPhase || phases[loop].iterations == 0) return "step";
  const Phase& phase = phases[loop];
  const auto gives_steps = [](const Phase& each) { return each.gives_steps; };
  if (phase.gives_steps && std::ranges::count_if(phases.all, gives_steps) == 1) return "step";
  if (phase.kind == PhaseKind::kSuite) return "test";
  std::string noun = "iteration";
  if (phase.is_kerass_batches()) noun = "batch";
  if (phase.gives_steps && phase.trains) noun = "step";
  if (phase.kind == PhaseKind::kEpochs) noun = "epoch";
  if (phase.kind == PhaseKind::kTest) noun = "run";
  return noun + " of " + describe_phase(phases, loop);
}

Value phase_name_value(const Phases& phases, PhaseIndex index) {
  if (index == kNoPhase) return {};
  return phase_name(phases[index]);
}

Value phase_source_value(const Phases& phases, PhaseIndex index) {
  if (index == kNoPhase) return {};
  return unless_empty(phases[index].source);
}

std::string describe_moment(const Steps& steps, std::optional<int64_t> step, PhaseIndex phase) {
  const Phases& phases = steps.phases;
  std::string in_step = step ? fmt::format(" in step {}", *step) : "";
  if (phase == kNoPhase) return in_step;
  const bool is_top_level = phases[phase].rounds.empty();
  // Steps that the agent did not find may go on in any phase.
  if (steps.source != StepSource::kAgentLoop)
    return is_top_level ? in_step : in_step + " in " + describe_phase(phases, phase);
  if (phases[phase].gives_steps) {
    return unit_of(phases, phase) == "step" ? in_step : in_step + ", in " + describe_phase(phases, phase);
  }
  if (!step) return is_top_level ? "" : " in " + describe_phase(phases, phase);
  return fmt::format(" in {}, after step {}", describe_phase(phases, phase), *step);
}

std::string describe_log(const Run& run) {
  std::string text = describe_contents(run) + ", " + count_of(run.steps.count(), "step");
  if (run.run_count > 1) text += fmt::format(", run {} of {}", run.number, run.run_count);
  if (run.capture && run.capture->end) {
    const CaptureEnd& end = *run.capture->end;
    if (end.stopped_after_steps > 0) {
      text += ", ended by --stop-after";
    } else if (run.process_end) {
      const std::optional<int> status = run.process_end->exit_code;
      text += status ? fmt::format(", exit status {}", *status) : ", killed by a signal";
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
      if (input.is_profile) return "The profile numbers no steps, so each call is one.";
      return "No function recurs, so each call is a step.";
    case StepSource::kAgentLoop:
      return describe_agent_loops(steps.phases);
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
      if (steps.phases.main_loop()->kind == PhaseKind::kLoop) return "loop";
      return phase_name(*steps.phases.main_loop());
  }
  unreachable();
}

std::string describe_missing_allocator(const std::optional<std::string>& wanted, std::span<const std::string> known) {
  if (!wanted) return "the log shows no allocator";
  return fmt::format("the log has no allocator '{}': it has {}", *wanted, list_allocators(known));
}

std::string list_allocators(std::span<const std::string> names) {
  constexpr size_t kMostListed = 12;
  if (names.empty()) return "none";
  std::vector<std::string> shown;
  for (const std::string& name : names) shown.push_back(short_allocator_name(name));
  return list_some(shown, kMostListed);
}

std::string path_in_command(const std::string& path) {
  if (path == "-") return "FILE";
  return shell_word(path);
}

}  // namespace mlog

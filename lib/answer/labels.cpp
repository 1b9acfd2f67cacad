#include "answer/labels.h"

#include <fmt/format.h>

#include <algorithm>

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
      {"step", "STEP", [&](Row buffer) { return maybe<int64_t>(steps.number_at(buffer->owner)); }},
      {"", "TENSOR", [&](Row buffer) { return tensor_value(names, buffer); }},
      {"dtype", "", dtype_value},
      {"shape", "", [&](Row buffer) { return shape_value(names, buffer); }},
      {"later_name", "LATER NAME", [&](Row buffer) { return name_value(names, buffer->later_name); }},
      {"allocation_id", "ID", [](Row buffer) { return id_value(buffer->id); }},
      {"allocator", allocator_heading(accounts), [&](Row buffer) { return allocator_name(names[buffer->allocator]); }},
      {"requested_bytes", "", [](Row buffer) { return Size{buffer->requested}; }},
      {"address", "", [](Row buffer) { return nonzero_id(buffer->address); }},
      {"inferred", "", [](Row buffer) { return buffer->origin == Origin::kInferred; }},
      {"context", "", context_value},
  };
  return with_place(std::move(columns), [&](Row buffer) { return names[buffer->place]; });
}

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

std::string describe_missing_allocator(const std::optional<std::string>& wanted, std::span<const std::string> known) {
  if (!wanted) return fmt::format("the log has no allocator: it has {}", list_allocators(known));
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

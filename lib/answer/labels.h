// The words and columns that all answers share, so that a kernel, a line or a buffer reads the same in each.
// People get short names, and programs get them as they were logged.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "model/account.h"
#include "model/buffer.h"
#include "model/names.h"
#include "model/run.h"
#include "model/steps.h"
#include "render/table.h"
#include "tf/kernels.h"

namespace mlog {

constexpr std::string_view kRestOfBlockLabel = "(gaps and padding of XLA's block)";

Name kernel_name(const std::string& kernel);
// For a row that may hold what is left of XLA's block, once its parts have rows of their own.
Name kernel_name(const std::string& kernel, bool has_rest_of_block);
Name allocator_name(const std::string& allocator);

bool uses_xla(const Run& run);
// A sentence on what this run's unnamed buffers are, if one of the table's visible rows is of them.
std::optional<std::string> explain_unnamed(const Table& table, const Run& run);

// A line of the user's code and a layer, in tables and in sentences.

// People see them right after the first column, and only where they are known. Programs find them at the end.
// `place_of` gives a row's Place, or anything else with its two members.
template <typename Row, typename PlaceOf>
Columns<Row> with_place(Columns<Row> columns, PlaceOf place_of) {
  const auto source = [place_of](const Row& row) { return unless_empty(std::string(place_of(row).source)); };
  const auto layer = [place_of](const Row& row) { return unless_empty(std::string(place_of(row).layer)); };
  const auto first_shown = std::ranges::find_if(columns, [](const auto& column) { return !column.heading.empty(); });
  if (first_shown != columns.end()) columns.insert(first_shown + 1, {{"", "SOURCE", source}, {"", "LAYER", layer}});
  columns.insert(columns.end(), {{"source", "", source}, {"layer", "", layer}});
  return columns;
}

// "MatMul at train.py:41", or "dense at train.py:12" for an op of that layer. Without a line, only the kernel.
inline std::string at_place(std::string_view kernel, const Place& place) {
  if (place.source.empty()) return short_kernel_name(kernel);
  return (place.layer.empty() ? short_kernel_name(kernel) : place.layer) + " at " + place.source;
}

// A buffer in a table's cells. The *_value functions take null for a buffer that no record describes.

Value dtype_value(const Buffer* buffer);
Value shape_value(const Names& names, const Buffer* buffer);
// "float32[64, 256]"; empty if neither is known.
std::string tensor_text(Dtype dtype, const std::optional<std::vector<int64_t>>& shape);
Value tensor_value(const Names& names, const Buffer* buffer);
Value name_value(const Names& names, KernelId kernel);
// Its kernel for people, or else what it is in XLA's block.
std::string buffer_label(const Buffer& buffer, const Names& names);

// People need the column only where there are several allocators.
std::string allocator_heading(const Accounts& accounts);

// One row a buffer.
Columns<const Buffer*> buffer_columns(const Names& names, const Steps& steps, const Accounts& accounts);

// A phase in words.

// "fit", "validation", "loop", "set-up", or a test's own name.
std::string phase_name(const Phase& phase);
// "validation at train.py:41", "the loop at test_a.py:9 in test_a".
std::string describe_phase(const Phases& phases, PhaseIndex index);
// What people call one iteration: "step", "epoch", "iteration of the loop at train.py:41".
std::string unit_of(const Phases& phases, PhaseIndex loop);
// Null for a run without phases.
Value phase_name_value(const Phases& phases, PhaseIndex index);
Value phase_source_value(const Phases& phases, PhaseIndex index);
// " in step 7", " in validation at train.py:41, after step 7". Empty if the log has nothing to place it by.
std::string describe_moment(const Steps& steps, std::optional<int64_t> step, PhaseIndex phase);

// A run and its steps in words.

// "1,204 records, 50 steps, cut off".
std::string describe_log(const Run& run);
// A sentence on where the steps came from.
std::string describe_step_source(const Steps& steps, const Names& names, const ReadResult& input);
// The same for JSON.
std::string step_source_name(const Steps& steps);

// "the log has no allocator 'x': it has cpu, GPU_0_bfc".
std::string describe_missing_allocator(const std::optional<std::string>& wanted, std::span<const std::string> known);
// "cpu, GPU_0_bfc", or "none".
std::string list_allocators(std::span<const std::string> names);
// A path as a suggested command has it. Standard input cannot be read again, so a placeholder stands for that.
std::string path_in_command(const std::string& path);

}  // namespace mlog

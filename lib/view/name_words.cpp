#include "view/name_words.h"

#include <algorithm>

#include "render/table.h"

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
  if (run.inside.has_agent && uses_xla(run))
    return "Unnamed buffers are XLA's: its results, the variables that it updates, and its temporaries.";
  if (run.inside.has_agent) return "Unnamed buffers are the scratch memory of kernels.";
  if (uses_xla(run))
    return "Unnamed buffers are XLA's temporaries and results, or those of eager ops. `memlog record` names them.";
  return "Unnamed buffers are the results of eager ops, or the scratch memory of kernels. `memlog record` names them.";
}

}  // namespace mlog

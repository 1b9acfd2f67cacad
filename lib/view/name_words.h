// Kernels and allocators by the names that people read. Programs get them as they were logged.
#pragma once

#include <optional>
#include <string>

#include "model/run.h"
#include "render/value.h"
#include "tf/allocators.h"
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

}  // namespace mlog

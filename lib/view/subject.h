// What the views share. A view describes one command's answer as a Document; render/ formats it.
#pragma once

#include <string>
#include <vector>

#include "analyze/selection.h"
#include "render/document.h"

namespace mlog {

// A replayed log. Documents point into it.
struct Subject {
  std::string name;
  std::string arguments;  // What selects this log and its steps again, for suggested commands.
  Run run;

  const Names& names() const { return *run.names; }
  std::string command(std::string_view verb, std::string_view options = "") const;
};

// A document with the run's warnings on the selected allocators.
Document begin_document(const Subject& subject, const Selection& selection);

Value dtype_value(const Buffer* buffer);
Value shape_value(const Names& names, const Buffer* buffer);
// "float32[64, 256]"; empty if neither is known.
std::string tensor_text(Dtype dtype, const std::optional<std::vector<int64_t>>& shape);
Value tensor_value(const Names& names, const Buffer* buffer);
Value name_value(const Names& names, KernelId kernel);
// "in step 7", "before the first step", or nothing where there are no steps.
std::string when(const Run& run, std::optional<StepIndex> step);
// "constant folding" for -1, and so on to -6.
std::string meaning_of_step_id(int64_t id);

// One row a buffer.
std::vector<Column<const Buffer*>> buffer_columns(const Run& run);

}  // namespace mlog

#include "tf/ops.h"

#include "base/text.h"

namespace mlog {

void OpTraits::add(const OpTraits& more) {
  if (more.gradient) gradient = true;
  if (more.updates_weights) updates_weights = true;
  if (more.makes_variable) makes_variable = true;
  if (more.uses_iterator) uses_iterator = true;
}

OpTraits op_traits(std::string_view op_type) {
  // Not AssignAdd, with which metrics count and gradients are accumulated.
  const bool updates = op_type == "AssignSubVariableOp" || op_type == "ResourceScatterSub" ||
                       op_type.starts_with("ResourceApply") || op_type.starts_with("ResourceSparseApply");
  return {.updates_weights = updates,
          .makes_variable = op_type == "VarHandleOp",
          .uses_iterator = op_type == "MakeIterator" || op_type.starts_with("IteratorGetNext")};
}

std::optional<std::string_view> python_name_of(std::string_view op) {
  for (const std::string_view prefix : {"__inference_", "__forward_"}) {
    if (!op.starts_with(prefix)) continue;
    op.remove_prefix(prefix.size());
    return op.substr(0, op.rfind('_'));
  }
  return std::nullopt;
}

bool is_dataset_function(std::string_view function) { return function.starts_with("__inference_Dataset_"); }

}  // namespace mlog

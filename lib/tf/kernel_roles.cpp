#include "tf/kernel_roles.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

bool is_in_optimizer_scope(std::string_view name) {
  static const Pattern optimizer(
      R"((?i)(^|/)(adam|adamw|adamax|adagrad|adadelta|adafactor|nadam|rmsprop|sgd|momentum|gradientdescent|ftrl|lamb)"
      R"(|lion|muon|loss_scale_optimizer)(_\d+)?(/|$))");
  return optimizer.found_in(name);
}

VariableKind variable_behind(std::string_view name, bool is_of_optimizer) {
  static const Pattern reads(R"((^|/)ReadVariableOp(_\d+)?$)");
  static const Pattern initialises(R"(/Initializer/|/Assign$)");
  static const Pattern uses_as_weight(R"((MatMul|Conv[123]D|BiasAdd)(_\d+)?/ReadVariableOp)");
  const bool is_read = reads.found_in(name);
  if (!is_read && !initialises.found_in(name)) return VariableKind::kNone;
  if (is_of_optimizer) return VariableKind::kSlot;
  // Some optimizers have no scope, so a read by a bare op may be of either kind. A layer's has two scopes or more.
  if (is_read && std::ranges::count(name, '/') < 2 && !uses_as_weight.found_in(name)) return VariableKind::kUnclear;
  return VariableKind::kWeight;
}

}  // namespace

KernelRole kernel_role(std::string_view name) {
  name = without_function_calls(name);
  const KernelTraits traits = kernel_traits(name);
  const bool update = is_in_optimizer_scope(name);
  const bool is_from_python = name == "TF_NewTensor" || name == "TF_AllocateTensor" || name == "Const";
  return {.backward = traits.gradient,
          .update = update,
          .has_scope = contains(name, "/"),
          .input = traits.dataset_argument || traits.fetches_batch || traits.carries_input || is_from_python,
          .is_none = name.starts_with("Unknown"),
          .scratch = name.ends_with("/EigenAllocator"),
          .variable = variable_behind(name, update)};
}

}  // namespace mlog

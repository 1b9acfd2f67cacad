#include "tf/kernels.h"

#include <algorithm>
#include <array>

#include "base/pattern.h"
#include "base/text.h"
#include "tf/jax.h"

namespace mlog {
namespace {

bool is_jax_call(std::string_view scope) {
  return scope.starts_with("jit(") || scope.starts_with("pjit(") || scope.starts_with("pmap(");
}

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

KernelTraits kernel_traits(std::string_view name) {
  constexpr std::string_view kArgument = "args_";
  const std::string_view leaf = name.substr(name.rfind('/') + 1);
  return {
      .dataset_argument =
          name.size() > kArgument.size() && name.starts_with(kArgument) && is_digit(name[kArgument.size()]),
      .gradient = contains(name, "gradient_tape/") || contains(name, "gradients/"),
      .pass_through = leaf.starts_with("Identity") || leaf.starts_with('_') || leaf == "read",
      .variable_to_assign = name.starts_with("assignvariableop_") && name.ends_with("_resource"),
      .carries_input = name == "remotecall_target" || name == "MultiDeviceIteratorGetNextFromShard",
      .fetches_batch = leaf.starts_with("IteratorGetNext"),
  };
}

void TraitsByKernel::add_up_to(KernelId kernel) {
  for (auto next = static_cast<uint32_t>(traits_.size()); next <= kernel.index; ++next) {
    traits_.push_back(kernel_traits(names_[KernelId{next}]));
  }
}

KernelTraits TraitsByKernel::of_call(std::span<const KernelId> kernels) {
  KernelTraits call{.variable_to_assign = true};
  for (const KernelId kernel : kernels) {
    const KernelTraits own = (*this)[kernel];
    if (own.dataset_argument) call.dataset_argument = true;
    if (own.gradient) call.gradient = true;
    if (own.carries_input) call.carries_input = true;
    if (!own.variable_to_assign) call.variable_to_assign = false;
  }
  return call;
}

std::string_view scope_of(std::string_view kernel, size_t depth) {
  size_t end = 0;
  for (size_t parts = 0; parts < depth && end != kNotFound; ++parts) end = kernel.find('/', end + 1);
  return kernel.substr(0, end);
}

std::string_view without_function_calls(std::string_view kernel) {
  while (contains(kernel, "/") && without_numbering(scope_of(kernel, 1)).ends_with("PartitionedCall")) {
    kernel.remove_prefix(kernel.find('/') + 1);
  }
  return kernel;
}

std::string short_kernel_name(std::string_view kernel) {
  if (kernel == "Unknown (from Proto)") return "(constants)";
  if (kernel == "Unknown (with attributes)") return "(copies between devices)";
  if (kernel == "Unknown") return "(outside any kernel)";
  if (is_data_from_python(kernel)) return "(data from Python)";
  // JAX puts an op's parameters after its name.
  if (is_jax_call(kernel)) kernel = kernel.substr(0, kernel.find('['));
  std::string name;
  while (contains(kernel, "/")) {
    const std::string_view scope = take_until(kernel, '/');
    const std::string plain = without_numbering(scope);
    // An inlined branch or loop body has a scope such as "_17".
    const bool is_plumbing = plain.ends_with("PartitionedCall") || (plain.empty() && scope.starts_with('_'));
    if (!is_plumbing && !is_jax_call(scope)) name.append(scope).append("/");
  }
  return name.append(kernel);
}

bool is_label_by_size(std::string_view kernel) { return kernel.starts_with("(unnamed "); }

std::string without_numbering(std::string_view kernel) {
  std::string name;
  for (const char c : kernel) {
    if (!is_digit(c)) {
      name += c;
    } else if (name.ends_with('_') || name.ends_with(':')) {
      name.pop_back();
    }
  }
  return name;
}

bool is_python_scalar(std::string_view kernel, Bytes requested) {
  constexpr Bytes kLargestPythonNumber = 8;
  return requested <= kLargestPythonNumber && kernel == "TF_NewTensor";
}

KernelRole kernel_role(std::string_view name) {
  name = without_function_calls(name);
  const KernelTraits traits = kernel_traits(name);
  const bool update = is_in_optimizer_scope(name);
  const bool is_from_python =
      name == "TF_NewTensor" || name == "TF_AllocateTensor" || name == "Const" || is_jax_transfer(name);
  return {.backward = traits.gradient,
          .update = update,
          .has_scope = contains(name, "/"),
          .input = traits.dataset_argument || traits.fetches_batch || traits.carries_input || is_from_python,
          .is_none = name.starts_with("Unknown"),
          .scratch = name.ends_with("/EigenAllocator"),
          .variable = variable_behind(name, update)};
}

void OpTraits::add(const OpTraits& more) {
  if (more.gradient) gradient = true;
  if (more.updates_weights) updates_weights = true;
  if (more.makes_variable) makes_variable = true;
  if (more.uses_iterator) uses_iterator = true;
  if (more.runs_model) runs_model = true;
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

bool is_loaded_function(std::string_view name) {
  return name == "restored_function_body" || name == "_traced_restore" || name.starts_with("signature_wrapper");
}

bool is_data_from_python(std::string_view kernel) { return kernel == "TF_NewTensor" || kernel == "TF_AllocateTensor"; }

bool takes_seed(std::string_view op_type) {
  static const Pattern random("Random|TruncatedNormal|Multinomial|^Sample|Sampler$");
  return random.found_in(op_type) && !op_type.starts_with("Stateless");
}

bool calls_python(std::string_view op_type) { return contains(op_type, "PyFunc"); }

bool is_dataset_function(std::string_view function) { return function.starts_with("__inference_Dataset_"); }

std::string_view special_step_name(int64_t id) {
  constexpr std::array kNames{"constant folding", "kernel construction", "C API",
                              "network buffer",   "copy to a proto",     "outside any kernel"};
  return kNames.at(static_cast<size_t>(-id - 1));
}

bool is_step_handle(std::string_view text) {
  static const Pattern handle("->|^[0-9a-f]{16}$");
  return handle.found_in(text);
}

}  // namespace mlog

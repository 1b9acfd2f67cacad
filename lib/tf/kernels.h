// What the name of a kernel, an op or a special step id says about it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "model/names.h"

namespace mlog {

struct alignas(8) KernelTraits {
  bool dataset_argument = false;  // args_0: the call is tf.data's.
  bool gradient = false;
  bool pass_through = false;        // Identity and its like, whose name tells the user nothing.
  bool variable_to_assign = false;  // The arguments of the call that gives new variables their first values.
  bool carries_input = false;       // The call fetches a batch for another device.
  bool fetches_batch = false;
};

KernelTraits kernel_traits(std::string_view name);

// The same, worked out once for each kernel.
class TraitsByKernel {
 public:
  explicit TraitsByKernel(const Names& names) : names_(names) {}

  KernelTraits operator[](KernelId kernel) {
    if (kernel.index >= traits_.size()) add_up_to(kernel);
    return traits_[kernel.index];
  }
  // Each trait that any of the kernels has; but `variable_to_assign` only if they all have it.
  KernelTraits of_call(std::span<const KernelId> kernels);

 private:
  void add_up_to(KernelId kernel);

  const Names& names_;
  std::vector<KernelTraits> traits_;
};

// The first `depth` parts of a kernel's name.
std::string_view scope_of(std::string_view kernel, size_t depth);
// The name without the outermost scopes that are only the call of a function, as "StatefulPartitionedCall" is.
std::string_view without_function_calls(std::string_view kernel);
// The name for people: without the scopes of function calls at any depth, and with TensorFlow's "Unknown" spelled out.
std::string short_kernel_name(std::string_view kernel);
// Whether it is the label of Names::label_by_size.
bool is_label_by_size(std::string_view kernel);
// TensorFlow numbers a name that is used again. "scope_12/mul_3_grad" and "scope/mul_grad" give the same here.
std::string without_numbering(std::string_view kernel);
// Whether a buffer is a Python number that was made into a tensor.
bool is_python_scalar(std::string_view kernel, Bytes requested);

// What a kernel's name says about the part that it plays in training.

enum class VariableKind : uint8_t { kNone, kUnclear, kWeight, kSlot };

struct KernelRole {
  bool backward = false;
  bool update = false;  // It is in an optimizer's scope.
  bool has_scope = false;
  bool input = false;                           // It takes data from Python or from tf.data.
  bool is_none = false;                         // TensorFlow logs this name for what no kernel made, as a constant.
  bool scratch = false;                         // It stands for a kernel's working memory on a GPU.
  VariableKind variable = VariableKind::kNone;  // Of the variable that it reads or initialises.
};

KernelRole kernel_role(std::string_view name);

// What the name of an op that Python calls says about it.

// Of one op, or of all that a function or a loop runs.
struct OpTraits {
  bool gradient = false;
  bool updates_weights = false;
  bool makes_variable = false;
  bool uses_iterator = false;
  bool runs_model = false;  // It is a layer's op, or calls a function.

  void add(const OpTraits& more);
  bool trains() const { return gradient && updates_weights; }
  bool operator==(const OpTraits&) const = default;
};

OpTraits op_traits(std::string_view op_type);

// "train_step" for the traced function "__inference_train_step_42". Nothing for an op's type.
std::optional<std::string_view> python_name_of(std::string_view op);
// Whether TensorFlow gives this name to a function of a SavedModel, which it traces at each load.
bool is_loaded_function(std::string_view name);
// Whether this is what the records call a tensor that is made of a Python object.
bool is_data_from_python(std::string_view kernel);
// Whether the op has a seed among its attributes, or a function of Python's. A kernel is cached for each.
bool takes_seed(std::string_view op_type);
bool calls_python(std::string_view op_type);
// The attribute in which a graph keeps those functions.
constexpr std::string_view kKeeperOfPythonFunctions = "_py_funcs_used_in_graph";
// And that in which a tf.function keeps its traces.
constexpr std::string_view kKeeperOfTraces = "function_cache";
// Whether tf.data runs this traced function, on threads of its own.
bool is_dataset_function(std::string_view function);

// The name of the one buffer that stands for all that was in use as a profile began.
constexpr std::string_view kBeforeProfile = "(allocated before the profile)";

// Eager kernels all run under this id, throughout the run.
constexpr int64_t kEagerStepId = 0;
// A Session counts its steps from here.
constexpr int64_t kFirstSessionStepId = 1;
// An allocation made outside any kernel.
constexpr int64_t kUnknownStepId = -6;

// -1 to -6 have fixed meanings, and are never steps.
constexpr bool is_special_step_id(int64_t id) { return id < 0 && id >= kUnknownStepId; }

// The call of a function has a random negative id.
constexpr bool is_function_call_id(int64_t id) { return id < kUnknownStepId; }

// "constant folding" for -1, and so on to -6.
std::string_view special_step_name(int64_t id);

// Whether text has the form of a step record's handle: "feeds->fetches", or a hash.
bool is_step_handle(std::string_view text);

}  // namespace mlog

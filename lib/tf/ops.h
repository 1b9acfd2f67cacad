// What the name of an op that Python calls says about it.
#pragma once

#include <optional>
#include <string_view>

namespace mlog {

// Of one op, or of all that a function or a loop runs.
struct OpTraits {
  bool gradient = false;
  bool updates_weights = false;
  bool makes_variable = false;
  bool uses_iterator = false;

  void add(const OpTraits& more);
  bool trains() const { return gradient && updates_weights; }
  bool operator==(const OpTraits&) const = default;
};

OpTraits op_traits(std::string_view op_type);

// "train_step" for the traced function "__inference_train_step_42". Nothing for an op's type.
std::optional<std::string_view> python_name_of(std::string_view op);
// Whether tf.data runs this traced function, on threads of its own.
bool is_dataset_function(std::string_view function);

}  // namespace mlog

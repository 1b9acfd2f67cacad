// What a kernel's name says about the part that it plays in training.
#pragma once

#include <cstdint>
#include <string_view>

namespace mlog {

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

}  // namespace mlog

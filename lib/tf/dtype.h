// TensorFlow's element types, and what a tensor of some type and shape usually is.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/sizes.h"
#include "model/ids.h"

namespace mlog {

constexpr Dtype kFloat32{1};
constexpr Dtype kInt32{3};
constexpr Dtype kFloat16{19};
constexpr Dtype kBfloat16{14};
// complex128.
constexpr int kWidestElement = 16;

// From the name in a record, without its "DT_": "FLOAT", "INT32_REF".
Dtype dtype_from_log_name(std::string_view name);
// From the name in an error message: "float".
Dtype dtype_from_error_name(std::string_view name);
// From what Python calls it.
Dtype dtype_from_python_name(std::string_view name);
// What Python calls it: "float32". A reference has the name of its target.
std::optional<std::string> dtype_name(Dtype dtype);
// Bytes an element takes, where that is fixed and whole.
std::optional<int> dtype_width(Dtype dtype);
// Where both are known, and the size is a possible one.
std::optional<Bytes> tensor_bytes(const std::optional<std::vector<int64_t>>& shape, std::optional<int> width);

// What a tensor usually is, to judge by the op that makes it and by its shape.

enum class TensorGuess : uint8_t {
  kWholeArray,    // A NumPy array on its way to the device.
  kCompiledStep,  // All the temporaries of a program that XLA compiled.
  kWeight,
  kOptimizerState,
  kFeatureMaps,
  kAttentionScores,
  kLogits,
};

// `shape` is empty where it is not known.
std::optional<TensorGuess> guess_tensor(std::string_view op, std::span<const int64_t> shape);

}  // namespace mlog

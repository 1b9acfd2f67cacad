#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace mlog {

// A value of TensorFlow's DataType. Numbers newer than this program pass through.
enum class Dtype : int32_t { kUnknown = 0 };

// From the name in a record, without its "DT_": "FLOAT", "INT32_REF".
Dtype dtype_from_log_name(std::string_view name);
// What a record says for it: "DT_FLOAT", or the number.
std::string dtype_log_name(Dtype dtype);
// What Python calls it: "float32". A reference has the name of its target.
std::optional<std::string> dtype_name(Dtype dtype);
// Bytes an element takes, where that is fixed and whole.
std::optional<int> dtype_width(Dtype dtype);

}  // namespace mlog

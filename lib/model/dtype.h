#pragma once

#include <cstdint>

namespace mlog {

// A value of TensorFlow's DataType. Numbers newer than this program pass through; tf/dtype.h knows the others.
struct Dtype {
  int32_t number = 0;

  constexpr bool known() const { return number != 0; }
  bool operator==(const Dtype&) const = default;
};

}  // namespace mlog

#pragma once

#include <cstdlib>
#include <string_view>

namespace mlog {

// Empty if it is not set.
inline std::string_view environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) return {};
  return value;
}

}  // namespace mlog

#include "tf/step_ids.h"

#include <array>

#include "base/pattern.h"

namespace mlog {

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

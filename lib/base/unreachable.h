#pragma once

#include <cstdlib>

namespace mlog {

// Follows a switch in which every value of an enum returns. A default case would keep the compiler from naming a
// value that is missing.
[[noreturn]] inline void unreachable() { std::abort(); }

}  // namespace mlog

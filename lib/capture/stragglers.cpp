#include "capture/stragglers.h"

#include <algorithm>

namespace mlog {

bool is_worth_waiting_for(std::span<const Straggler> stragglers, std::chrono::steady_clock::duration quiet) {
  // A worker that has just been started has yet to import TensorFlow. A daemon, such as ssh's, never will.
  constexpr std::chrono::seconds kTimeToStartPython{3};
  constexpr std::chrono::seconds kTimeToReachImport{10};
  if (std::ranges::any_of(stragglers, &Straggler::runs_tensorflow)) return true;
  if (std::ranges::any_of(stragglers, &Straggler::is_python)) return quiet < kTimeToReachImport;
  return quiet < kTimeToStartPython;
}

}  // namespace mlog

// Jobs that leak in some way, or only seem to, made up from a seed.
#pragma once

#include <algorithm>
#include <optional>
#include <random>
#include <string>

#include "support/log_builder.h"

namespace mlog {

// The standard distributions differ between libraries, and the score must not.
class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % static_cast<uint64_t>(std::max(high, low) - low + 1));
  }
  bool one_in(int64_t chances) { return between(1, chances) == 1; }
  template <typename List>
  const auto& pick(const List& list) {
    return list.at(static_cast<size_t>(between(0, std::ssize(list) - 1)));
  }

 private:
  std::mt19937 random_;
};

// Every kernel that the leak's buffers come from begins with this.
constexpr std::string_view kLeakingKernel = "leak";

struct MadeUpJob {
  LogBuilder log;
  std::string description;
  std::optional<double> leak_per_step;  // In bytes.
};

// One to three things that hold a bounded amount; or a leak, with up to two such things beside it. They may share a
// kernel or a size, and kernels may hand buffers over to each other.
MadeUpJob make_up_job(unsigned seed, bool leaks);

}  // namespace mlog

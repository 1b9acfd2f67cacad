// Tells growth from everything that only looks like it. docs/figures.md gives the rules in words.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/sizes.h"

namespace mlog {

// Weights, optimizer slots and constants appear in the first two steps.
constexpr int64_t kWarmUpSteps = 2;

// Live bytes at the start of a step, which hold until the next level.
struct Level {
  int64_t step;  // Counted from 0.
  Bytes bytes;   // As requested. Padding comes and goes with the state of the pool, and must not decide a verdict.
  Bytes held = bytes;  // With padding, which the rate includes.
  int64_t buffers = 0;
};

struct Growth {
  Bytes bytes_per_step = 0;  // 0: the bytes are too noisy to tell, and only the number of buffers climbs.
  int64_t top_step = 0;      // The last step that began with the whole pile live.
  Bytes top_bytes = 0;
  bool released = false;
  bool replaces_one_buffer = false;
  double buffers_per_step = 0;
};

// `levels` begin at step 0, and each differs from the one before. Nothing if the site is stable.
std::optional<Growth> find_growth(std::span<const Level> levels, int64_t step_count);

}  // namespace mlog

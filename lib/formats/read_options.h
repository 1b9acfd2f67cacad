#pragma once

#include <optional>

#include "base/pattern.h"

namespace mlog {

struct Reader;

struct ReadOptions {
  const Reader* reader = nullptr;        // Null: tell the format from the content.
  std::optional<Pattern> step_marker{};  // A matching line of text begins a step.
  std::optional<Pattern> lines{};        // Only matching lines of text are read.
  bool timestamps = false;               // Reading them from text takes time, and few commands need them.
  unsigned threads = 1;
};

}  // namespace mlog

#pragma once

#include <optional>
#include <string_view>

#include "replay/replay.h"

namespace mlog {

Run replay_bytes(std::string_view bytes, const ReplayOptions& options = {});

// Takes the bytes through every analysis, view and writer. Returns nothing if they are refused with an Error.
// Throws std::logic_error if the figures contradict each other.
std::optional<Run> exercise(std::string_view bytes, const ReadOptions& options = {});

}  // namespace mlog

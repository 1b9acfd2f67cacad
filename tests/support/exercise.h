#pragma once

#include <optional>
#include <string_view>

#include "session/session.h"

namespace mlog {

Run replay_bytes(std::string_view bytes, const ReplayOptions& options = {});
// A file in memory, which can be read again.
LogPtr log_in_memory(std::string_view bytes, const ReadOptions& options = {});

// A fold states its figures outright, so after damage they need not add up.
enum class Folds : uint8_t { kMayBeDamaged, kSound };

// Takes the bytes through every question and writer. Returns nothing if they are refused with an Error.
// Throws std::logic_error if the figures contradict each other.
std::optional<Run> exercise(std::string_view bytes, const ReadOptions& options = {},
                            Folds folds = Folds::kMayBeDamaged);

}  // namespace mlog

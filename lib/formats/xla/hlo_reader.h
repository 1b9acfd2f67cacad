// The plan of a program that XLA compiled. XLA takes one block for all its temporaries, so the log shows nothing inside
// it; the HloProto that it dumps does.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/notice.h"

namespace mlog {

// A plan for each block of temporaries in a dumped HloProto. Nothing if the bytes are not a whole one.
std::optional<std::vector<XlaPlan>> plans_from_hlo(std::string_view serialized);

}  // namespace mlog

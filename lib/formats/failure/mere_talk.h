#pragma once

#include <string_view>

#include "base/pattern.h"

namespace mlog {

// Whether a line that has the `words` of a failure only talks of one: it is advice, a denial, a setting, a command, or
// a line of code in a traceback.
bool is_only_talk_of_memory(std::string_view line, const Pattern& words);
// "Resource exhausted" and "failed to allocate" are also said of a full disk, a port, or a server that is asked too
// much.
bool is_of_other_resource(std::string_view line);

}  // namespace mlog

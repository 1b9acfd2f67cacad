#pragma once

#include <span>
#include <vector>

#include "analyze/roles/role_judge.h"

namespace mlog {

// For each of the buffers that are live at `time`, the variable that it holds; null if none.
// A variable changes its buffer as it is updated, and cannot be asked for the address, so they are matched by size.
std::vector<const JobVariable*> match_variables(std::span<const Buffer* const> live, Time time,
                                                std::span<const JobVariable> variables, const RoleJudge& judge,
                                                const Names& names);

}  // namespace mlog

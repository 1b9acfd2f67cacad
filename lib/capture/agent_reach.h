// Whether the agent will reach the job's TensorFlow. That has to be judged before the job starts, since only then can
// we take its standard error instead, and all there is to go by is the command. If this is wrong, the recorder finds
// the process that it misses, and says so.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace mlog {

// The command, where its program really is, and the text of the launcher that it names, if it does.
std::string describe_launch(const std::vector<std::string>& command);
// Whether such a text starts a Python, and does nothing that keeps the agent out of it.
bool agent_reaches(std::string_view launch);

}  // namespace mlog

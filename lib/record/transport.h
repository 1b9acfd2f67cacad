// How the log is to reach us, which turns on whether the agent will reach the job's TensorFlow. That has to be judged
// before the job starts, since only then can we take its standard error instead, and all there is to go by is the
// command. If this is wrong, the recorder finds the process that it misses, and says so.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace mlog {

// The command, where its program really is, and the text of the launcher that it names, if it does.
std::string describe_launch(const std::vector<std::string>& command);

enum class Transport : uint8_t {
  kChannels,
  kPreloadedChannels,  // The launcher sets PYTHONPATH, so the agent comes by LD_PRELOAD.
  kBoth,               // Some process may have no agent.
  kStandardError,      // None can have it.
};

Transport choose_transport(std::string_view launch, bool can_preload);

}  // namespace mlog

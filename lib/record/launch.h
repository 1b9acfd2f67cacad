// How the command is started so that its log reaches us.
//
// That turns on whether the agent will reach the job's TensorFlow. It has to be judged before the job starts, since
// only then can we take its standard error instead, and all there is to go by is the command. If this is wrong, the
// recorder finds the process that it misses, and says so.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/recording.h"
#include "tf/xla.h"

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

struct AgentAccess {
  std::filesystem::path folder;
  std::string socket;
  std::optional<std::filesystem::path> preload;  // In place of PYTHONPATH.
};

struct JobSetup {
  std::optional<AgentAccess> agent;
  std::optional<XlaDumpSetting> xla_dump;
  // The streams that we read: standard error, and then perhaps standard output. None as a rule.
  std::vector<struct stat> relayed;
};

// As a rule it adds only PYTHONPATH and the agent's settings, which `environment.py` reads. The agent then switches the
// logging on inside each process that imports TensorFlow, so that no shell, launcher or other child sees it.
Environment job_environment(const Environment& users, const RecordingOptions& options, const JobSetup& setup);

}  // namespace mlog

// What `record` adds to the environment of its command.
//
// As a rule that is only PYTHONPATH and the agent's settings. The agent then switches the logging on inside each
// process that imports TensorFlow, so that no shell, launcher or other child sees it. `settings.py` reads what this
// writes.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "record/recording.h"
#include "tf/xla.h"

namespace mlog {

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

Environment job_environment(const Environment& users, const RecordingOptions& options, const JobSetup& setup);

}  // namespace mlog

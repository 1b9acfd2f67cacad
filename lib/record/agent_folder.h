#pragma once

#include <filesystem>
#include <optional>

#include "record/temporary_folder.h"

namespace mlog {

// The agent's files, where the job's Python can import them. They go into the user's cache and stay there, so that the
// PYTHONPATH of a process which outlives the recording is still sound. A user without a cache gets a temporary folder.
class AgentFolder {
 public:
  // Throws Error if they cannot be written.
  AgentFolder();

  const std::filesystem::path& path() const { return path_; }
  // For LD_PRELOAD. Nothing where it might not load, since the loader would then complain in every process.
  std::optional<std::filesystem::path> preload() const;

 private:
  std::optional<TemporaryFolder> temporary_;
  std::filesystem::path path_;
};

}  // namespace mlog

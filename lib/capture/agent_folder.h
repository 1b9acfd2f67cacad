#pragma once

#include <filesystem>

#include "tf/logging.h"

namespace mlog {

// The agent's files, in a temporary folder for as long as this lives.
class AgentFolder {
 public:
  // Throws Error if they cannot be written.
  AgentFolder();
  AgentFolder(const AgentFolder&) = delete;
  AgentFolder& operator=(const AgentFolder&) = delete;
  ~AgentFolder();

  // Makes the job's Python load the agent, and tells the agent what it cannot see for itself.
  void add_to(Environment& job, const Environment& users, const LoggingOptions& logging) const;

 private:
  std::filesystem::path path_;
};

}  // namespace mlog

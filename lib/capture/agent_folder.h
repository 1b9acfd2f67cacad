#pragma once

#include "capture/temporary_folder.h"
#include "tf/logging.h"

namespace mlog {

// The agent's files, in a temporary folder for as long as this lives.
class AgentFolder {
 public:
  // Throws Error if they cannot be written.
  AgentFolder();

  // Makes the job's Python load the agent, and tells the agent what it cannot see for itself.
  void add_to(Environment& job, const Environment& users, const LoggingOptions& logging) const;

 private:
  TemporaryFolder folder_;
};

}  // namespace mlog

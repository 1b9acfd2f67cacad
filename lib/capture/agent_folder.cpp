#include "capture/agent_folder.h"

#include "agent_files.h"
#include "io/output.h"

namespace mlog {

AgentFolder::AgentFolder() : folder_("agent", "add --no-agent") {
  for (const AgentFile& file : kAgentFiles) {
    const std::filesystem::path path = folder_.path() / file.name;
    std::error_code told_by_the_write;
    std::filesystem::create_directories(path.parent_path(), told_by_the_write);
    write_file(path, [&](Output& output) { output << file.text; });
  }
}

void AgentFolder::add_to(Environment& job, const Environment& users, const LoggingOptions& logging) const {
  std::string& search_path = job["PYTHONPATH"];
  // An empty entry would stand for the current folder.
  if (!search_path.empty()) search_path.insert(0, ":");
  search_path.insert(0, folder_.path().string());

  if (users.contains("TF_CPP_MIN_LOG_LEVEL")) job["MEMLOG_USER_SET_LOG_LEVEL"] = "1";
  if (logging.records && !logging.cpu_bfc) job["MEMLOG_UNTRACED"] = "cpu";
  if (logging.records && !logging.trace) job["MEMLOG_UNTRACED"] = "all";
}

}  // namespace mlog

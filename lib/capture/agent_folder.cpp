#include "capture/agent_folder.h"

#include <cstdlib>

#include "agent_files.h"
#include "base/error.h"
#include "io/output.h"

namespace mlog {

AgentFolder::AgentFolder() {
  std::error_code error;
  std::string name = std::filesystem::absolute(std::filesystem::temp_directory_path(error) / "memlog-agent-XXXXXX");
  if (error || ::mkdtemp(name.data()) == nullptr) {
    throw Error(
        "cannot make a temporary folder for the agent: {}. Set TMPDIR to a folder that you can write to, or add "
        "--no-agent.",
        describe_errno(error ? error.value() : errno));
  }
  path_ = name;
  try {
    for (const AgentFile& file : kAgentFiles) {
      std::filesystem::create_directories((path_ / file.name).parent_path(), error);
      write_file(path_ / file.name, [&](Output& output) { output << file.text; });
    }
  } catch (const Error&) {
    std::filesystem::remove_all(path_, error);
    throw;
  }
}

AgentFolder::~AgentFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void AgentFolder::add_to(Environment& job, const Environment& users, const LoggingOptions& logging) const {
  std::string& search_path = job["PYTHONPATH"];
  // An empty entry would stand for the current folder.
  if (!search_path.empty()) search_path.insert(0, ":");
  search_path.insert(0, path_.string());

  if (users.contains("TF_CPP_MIN_LOG_LEVEL")) job["MEMLOG_USER_SET_LOG_LEVEL"] = "1";
  if (logging.records && !logging.cpu_bfc) job["MEMLOG_UNTRACED"] = "cpu";
  if (logging.records && !logging.trace) job["MEMLOG_UNTRACED"] = "all";
}

}  // namespace mlog

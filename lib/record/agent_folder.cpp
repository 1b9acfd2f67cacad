#include "record/agent_folder.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include <fstream>
#include <sstream>

#include "agent_files.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "io/output.h"

namespace mlog {
namespace {

// Makes it if its parent is ours too. Under sudo, HOME may be another user's, whose files we must neither run nor own.
bool is_own_folder(const std::filesystem::path& path) {
  const auto is_ours = [](const std::filesystem::path& folder) {
    struct stat status {};
    return ::stat(folder.c_str(), &status) == 0 && status.st_uid == ::geteuid();
  };
  if (is_ours(path.parent_path())) ::mkdir(path.c_str(), S_IRWXU);
  return is_ours(path);
}

std::optional<std::filesystem::path> folder_in_cache() {
  std::filesystem::path cache = environment_variable("XDG_CACHE_HOME");
  if (!cache.is_absolute()) cache = std::filesystem::path(environment_variable("HOME")) / ".cache";
  // A colon would split PYTHONPATH.
  if (!cache.is_absolute() || contains(cache.native(), ":")) return std::nullopt;
  if (!is_own_folder(cache) || !is_own_folder(cache / "memlog")) return std::nullopt;
  return cache / "memlog" / fmt::format("agent-{}", kAgentVersion);
}

// Another recording may be using them, so each is replaced whole, and only if it has to be.
void write_agent_files(const std::filesystem::path& folder) {
  for (const AgentFile& file : kAgentFiles) {
    const std::filesystem::path path = folder / file.name;
    std::ostringstream present;
    present << std::ifstream(path, std::ios::binary).rdbuf();
    if (present.view() == file.text) continue;
    std::error_code told_by_the_write;
    std::filesystem::create_directories(path.parent_path(), told_by_the_write);
    write_file(path, [&](Output& output) { output << file.text; });
  }
}

}  // namespace

AgentFolder::AgentFolder() {
  if (const std::optional<std::filesystem::path> cached = folder_in_cache()) {
    try {
      write_agent_files(path_ = *cached);
      return;
    } catch (const Error&) {
      // A home folder may be full, or read-only.
    }
  }
  write_agent_files(path_ = temporary_.emplace("agent", "add --no-agent").path());
}

std::optional<std::filesystem::path> AgentFolder::preload() const {
  struct statvfs disk {};
  const bool allows_programs = ::statvfs(path_.c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) == 0;
  if (temporary_ || !allows_programs || contains(path_.native(), " ")) return std::nullopt;
  return path_ / "memlog_agent/preload.bin";
}

}  // namespace mlog

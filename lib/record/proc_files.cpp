#include "record/proc_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

#include "base/text.h"

namespace mlog {
namespace {

std::string proc_path(pid_t id, std::string_view file) { return fmt::format("/proc/{}/{}", id, file); }

std::string content_of(pid_t id, std::string_view file) {
  std::ostringstream content;
  content << std::ifstream(proc_path(id, file)).rdbuf();
  return std::move(content).str();
}

// Empty if there is none.
std::string status_field(pid_t id, std::string_view name) {
  std::ifstream status(proc_path(id, "status"));
  for (std::string line; std::getline(status, line);) {
    std::string_view value = line;
    if (take_until(value, ':') == name) return std::string(trim(value));
  }
  return "";
}

std::vector<pid_t> numbered_entries(const std::string& folder) {
  std::vector<pid_t> ids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (const std::optional<pid_t> id = parse_integer<pid_t>(entry->path().filename().native())) ids.push_back(*id);
  }
  return ids;
}

}  // namespace

std::vector<pid_t> all_processes() { return numbered_entries("/proc"); }

std::vector<int> own_descriptors() { return numbered_entries("/proc/self/fd"); }

bool is_running(pid_t process) {
  const std::string state = status_field(process, "State");
  // Its first thread may end before the others do.
  return !state.empty() && (!is_one_of(state[0], "ZX") || status_field(process, "Threads") != "1");
}

bool is_descendant(pid_t process, pid_t ancestor) {
  while (process > 0) {
    process = parse_integer<pid_t>(status_field(process, "PPid")).value_or(0);
    if (process == ancestor) return true;
  }
  return false;
}

std::string environment_of(pid_t process) { return content_of(process, "environ"); }

std::string memory_map_of(pid_t process) { return content_of(process, "maps"); }

bool is_python(pid_t process) {
  std::error_code error;
  return std::filesystem::read_symlink(proc_path(process, "exe"), error).filename().native().starts_with("python");
}

bool has_pending_signal(pid_t process, int signal) {
  const uint64_t pending = parse_integer<uint64_t>(status_field(process, "ShdPnd"), 16).value_or(0);
  return (pending >> (signal - 1) & 1) != 0;
}

bool has_standard_error(pid_t process, const struct stat& file) {
  struct stat own {};
  return ::stat(proc_path(process, "fd/2").c_str(), &own) == 0 && own.st_dev == file.st_dev &&
         own.st_ino == file.st_ino;
}

}  // namespace mlog

#include "capture/proc_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "base/text.h"

namespace mlog {
namespace {

std::string proc_path(pid_t id, std::string_view file) { return fmt::format("/proc/{}/{}", id, file); }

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

std::optional<pid_t> process_of_thread(pid_t thread) { return parse_integer<pid_t>(status_field(thread, "Tgid")); }

std::vector<pid_t> threads_of(pid_t process) { return numbered_entries(proc_path(process, "task")); }

bool is_descendant(pid_t process, pid_t ancestor) {
  while (process > 0) {
    process = parse_integer<pid_t>(status_field(process, "PPid")).value_or(0);
    if (process == ancestor) return true;
  }
  return false;
}

bool started_with_variable(pid_t process, std::string_view entry) {
  std::ifstream variables(proc_path(process, "environ"));
  for (std::string each; std::getline(variables, each, '\0');) {
    if (each == entry) return true;
  }
  return false;
}

bool is_python(pid_t process) {
  std::error_code error;
  return std::filesystem::read_symlink(proc_path(process, "exe"), error).filename().native().starts_with("python");
}

bool has_pending_signal(pid_t process, int signal) {
  const uint64_t pending = parse_integer<uint64_t>(status_field(process, "ShdPnd"), 16).value_or(0);
  return (pending >> (signal - 1) & 1) != 0;
}

std::vector<pid_t> processes_writing_to(const struct stat& file) {
  std::vector<pid_t> writers = numbered_entries("/proc");
  std::erase_if(writers, [&](pid_t process) {
    struct stat own {};
    if (process == ::getpid() || ::stat(proc_path(process, "fd/2").c_str(), &own) != 0) return true;
    return own.st_dev != file.st_dev || own.st_ino != file.st_ino;
  });
  return writers;
}

}  // namespace mlog

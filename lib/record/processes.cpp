#include "record/processes.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

#include "base/error.h"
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
std::string_view field_in(std::string_view status, std::string_view name) {
  while (!status.empty()) {
    std::string_view value = take_until(status, '\n');
    if (take_until(value, ':') == name) return trim(value);
  }
  return "";
}

std::string status_field(pid_t id, std::string_view name) {
  return std::string(field_in(content_of(id, "status"), name));
}

Bytes size_in_status(std::string_view status, std::string_view name) {
  std::string_view kibibytes = field_in(status, name);
  return parse_integer<Bytes>(take_until(kibibytes, ' ')).value_or(0) * kKiB;
}

std::vector<pid_t> numbered_entries(const std::string& folder) {
  std::vector<pid_t> ids;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (const std::optional<pid_t> id = parse_integer<pid_t>(entry->path().filename().native())) ids.push_back(*id);
  }
  return ids;
}

bool is_descendant(pid_t process, pid_t ancestor) {
  while (process > 0) {
    process = parse_integer<pid_t>(status_field(process, "PPid")).value_or(0);
    if (process == ancestor) return true;
  }
  return false;
}

bool has_standard_error(pid_t process, const struct stat& file) {
  struct stat own {};
  return ::stat(proc_path(process, "fd/2").c_str(), &own) == 0 && own.st_dev == file.st_dev &&
         own.st_ino == file.st_ino;
}

bool maps_tap(std::string_view map) {
  return contains(map, "memlog_agent/tap.bin") || contains(map, "memfd:memlog-tap");
}

void add_entry(std::string_view entry, Environment& environment) {
  const std::string_view name = take_until(entry, '=');
  environment.emplace(name, entry);
}

}  // namespace

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) add_entry(*entry, environment);
  return environment;
}

Environment environment_of(pid_t process) {
  Environment environment;
  const std::string entries = content_of(process, "environ");
  for (std::string_view rest = entries; !rest.empty();) add_entry(take_until(rest, '\0'), environment);
  return environment;
}

bool is_running(pid_t process) {
  const std::string state = status_field(process, "State");
  // Its first thread may end before the others do.
  return !state.empty() && (!is_one_of(state[0], "ZX") || status_field(process, "Threads") != "1");
}

bool is_python(pid_t process) {
  std::error_code error;
  return std::filesystem::read_symlink(proc_path(process, "exe"), error).filename().native().starts_with("python");
}

bool has_pending_signal(pid_t process, int signal) {
  const uint64_t pending = parse_integer<uint64_t>(status_field(process, "ShdPnd"), 16).value_or(0);
  return (pending >> (signal - 1) & 1) != 0;
}

Bytes peak_rss_of(pid_t process) { return size_in_status(content_of(process, "status"), "VmHWM"); }

Rss rss_of(pid_t process) {
  const std::string status = content_of(process, "status");
  return {size_in_status(status, "VmRSS"), size_in_status(status, "RssAnon") + size_in_status(status, "RssShmem")};
}

bool has_tap(pid_t process) { return maps_tap(content_of(process, "maps")); }

bool runs_framework_untapped(pid_t process) {
  const std::string map = content_of(process, "maps");
  return (contains(map, "/libtensorflow_framework.so") || contains(map, "/jaxlib/")) && !maps_tap(map);
}

JobProcesses::JobProcesses(pid_t command, std::string tag, const std::optional<struct stat>& relay)
    : command_(command), tag_(std::move(tag)), has_relay_(relay), standard_error_(relay), members_{command} {
  struct stat own {};
  if (has_relay_ || ::fstat(STDERR_FILENO, &own) != 0) return;
  // Every daemon has /dev/null.
  if (!S_ISCHR(own.st_mode) || ::isatty(STDERR_FILENO) != 0) standard_error_ = own;
}

const std::set<pid_t>& JobProcesses::look() {
  // A process that is starting another program has no environment for a moment.
  constexpr int kLooksToBeSure = 2;
  std::map<pid_t, int> others;
  for (const pid_t process : numbered_entries("/proc")) {
    if (members_.contains(process)) continue;
    const int looks = looks_at_others_[process];
    if (looks < kLooksToBeSure && includes(process)) {
      members_.insert(process);
    } else {
      others[process] = std::min(looks + 1, kLooksToBeSure);
    }
  }
  looks_at_others_ = std::move(others);
  std::erase_if(members_, [](pid_t process) { return !is_running(process); });
  return members_;
}

bool JobProcesses::includes(pid_t process) const {
  if (members_.contains(process) || writes_to_relay(process) || is_descendant(process, command_)) return true;
  return !tag_.empty() && contains(content_of(process, "environ"), tag_);
}

bool JobProcesses::writes_to_relay(pid_t process) const {
  return has_relay_ && standard_error_ && has_standard_error(process, *standard_error_);
}

Attachment JobProcesses::attachment_of(pid_t process) const {
  if (standard_error_ && has_standard_error(process, *standard_error_)) return Attachment::kSharesOutput;
  if (::getsid(process) == ::getsid(0)) return Attachment::kSharesSession;
  return Attachment::kDaemon;
}

Standby::Standby(const std::function<void(int)>& prepare, const std::function<void()>& take_over) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const FileDescriptor watched(ends[0]);
  life_sign_ = FileDescriptor(ends[1]);
  copy_ = run_in_background([&] {
    life_sign_.close();
    prepare(watched.get());
    char ignored = 0;
    while (::read(watched.get(), &ignored, 1) < 0 && errno == EINTR) {
    }
    take_over();
  });
}

Standby::~Standby() {
  if (copy_ < 0) return;
  ::kill(copy_, SIGKILL);
  ::waitpid(copy_, nullptr, 0);
}

pid_t run_in_background(const std::function<void()>& work) {
  const pid_t copy = ::fork();
  if (copy != 0) return copy;
  // What is sent to the job's group, or comes from its terminal, is not meant for the copy.
  ::setsid();
  try {
    work();
  } catch (const Error&) {
    ::_exit(EXIT_FAILURE);
  }
  ::_exit(EXIT_SUCCESS);
}

void keep_only_descriptors(std::span<const int> kept) {
  // The numbers stay taken, because objects still own them.
  const FileDescriptor nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int descriptor : numbered_entries("/proc/self/fd")) {
    if (std::ranges::count(kept, descriptor) == 0) ::dup2(nothing.get(), descriptor);
  }
}

}  // namespace mlog

#include "record/child_process.h"

#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>

#include "base/text.h"

namespace mlog {
namespace {

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  std::ranges::transform(strings, std::back_inserter(pointers), [](std::string& text) { return text.data(); });
  pointers.push_back(nullptr);
  return pointers;
}

pid_t spawn(std::vector<std::string> command, const Environment& environment, ChildStreams streams,
            const sigset_t& mask) {
  std::vector<std::string> variables;
  for (const auto& [name, value] : environment) variables.push_back(fmt::format("{}={}", name, value));
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (streams.out >= 0) posix_spawn_file_actions_adddup2(&actions, streams.out, STDOUT_FILENO);
  if (streams.err >= 0) posix_spawn_file_actions_adddup2(&actions, streams.err, STDERR_FILENO);
  sigset_t ignored_by_us;
  sigemptyset(&ignored_by_us);
  sigaddset(&ignored_by_us, SIGPIPE);
  sigaddset(&ignored_by_us, SIGXFSZ);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setsigdefault(&attributes, &ignored_by_us);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int code = posix_spawnp(&pid, command[0].c_str(), &actions, &attributes, c_strings(command).data(),
                                c_strings(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) throw CannotStart(command[0], code);
  return pid;
}

void add_entry(std::string_view entry, Environment& environment) {
  const std::string_view name = take_until(entry, '=');
  environment.emplace(name, entry);
}

}  // namespace

CannotStart::CannotStart(const std::string& program, int code)
    : Error("cannot run {}: {}. There is no shell here: name the program, as in `-- python train.py`.", program,
            describe_errno(code)),
      code_(code) {}

int CannotStart::exit_status() const {
  constexpr int kNotFoundStatus = 127;
  constexpr int kCannotRunStatus = 126;
  if (code_ == ENOENT) return kNotFoundStatus;
  return kCannotRunStatus;
}

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) add_entry(*entry, environment);
  return environment;
}

Environment parse_environment(std::string_view entries) {
  Environment environment;
  while (!entries.empty()) add_entry(take_until(entries, '\0'), environment);
  return environment;
}

ChildProcess::ChildProcess(const std::vector<std::string>& command, const Environment& environment,
                           ChildStreams streams, const JobSignals& signals)
    : pid_(spawn(command, environment, streams, signals.mask_before())) {}

const std::optional<CaptureEnd>& ChildProcess::end() {
  int status = 0;
  if (end_ || ::waitpid(pid_, &status, WNOHANG) != pid_) return end_;
  if (WIFSIGNALED(status)) {
    end_ = CaptureEnd{.signal = WTERMSIG(status)};
  } else {
    end_ = CaptureEnd{.exit_code = WEXITSTATUS(status)};
  }
  return end_;
}

void ChildProcess::send(int signal) const {
  if (!end_) ::kill(pid_, signal);
}

}  // namespace mlog

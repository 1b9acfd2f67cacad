// What /proc says about other processes. Each function gives nothing, or false, for one that has gone.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <optional>
#include <string_view>
#include <vector>

namespace mlog {

std::optional<pid_t> process_of_thread(pid_t thread);
std::vector<pid_t> threads_of(pid_t process);
bool is_descendant(pid_t process, pid_t ancestor);
// `entry` is as in "NAME=value".
bool started_with_variable(pid_t process, std::string_view entry);
bool is_python(pid_t process);
bool has_pending_signal(pid_t process, int signal);
// The other processes whose standard error is this pipe or terminal.
std::vector<pid_t> processes_writing_to(const struct stat& file);

}  // namespace mlog

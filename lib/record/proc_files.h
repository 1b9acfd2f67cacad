// What /proc says about other processes. Each function gives nothing, or false, for one that has gone.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <string>
#include <vector>

namespace mlog {

std::vector<pid_t> all_processes();
std::vector<int> own_descriptors();
// One that has ended, and only waits for its parent to ask how, is not.
bool is_running(pid_t process);
bool is_descendant(pid_t process, pid_t ancestor);
// As it was when the process started.
std::string environment_of(pid_t process);
std::string memory_map_of(pid_t process);
bool is_python(pid_t process);
bool has_pending_signal(pid_t process, int signal);
bool has_standard_error(pid_t process, const struct stat& file);

}  // namespace mlog

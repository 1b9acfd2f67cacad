// What `memlog record` tells the user.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "record/recording.h"

namespace mlog {

std::string describe_write_error(const Error& error);
std::string describe_missing_trace(const RecordingOptions& options);
std::string describe_missed_process(pid_t process, Miss how);
std::string describe_wait(std::span<const pid_t> workers);
// What was recorded, what it lacks, and how to get that next time. A line each.
std::vector<std::string> describe_recording(const Recording& recording, const RecordingOptions& options);

}  // namespace mlog

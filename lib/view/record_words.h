// What `memlog record` tells the user.
#pragma once

#include <optional>
#include <string>

#include "capture/recorder.h"

namespace mlog {

std::string describe_write_error(const Error& error);
// What the recording lacks, and how to get it next time.
std::optional<std::string> advice_on_recording(const Recording& recording, const RecordingOptions& options);
std::string describe_recording(const Recording& recording, const RecordingOptions& options);

}  // namespace mlog

#pragma once

#include "record/recording.h"

namespace mlog {

// Runs the command, and writes its memory log as it comes.
Recording record_job(const RecordingOptions& options, RecordingListener& listener);

}  // namespace mlog

#pragma once

#include "model/record_sink.h"

namespace mlog {

// Hands over a failure without each list and figure whose sizes are negative or overflow, and says so in a defect.
void deliver_failure(Failure failure, RecordSink& sink);

}  // namespace mlog

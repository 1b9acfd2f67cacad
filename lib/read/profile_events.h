#pragma once

#include <string_view>

#include "read/record_sink.h"

namespace mlog {

// Restates the memory events and steps of a serialized XSpace as records. Returns false if it is malformed.
bool deliver_profile_events(std::string_view space, RecordSink& sink);

}  // namespace mlog

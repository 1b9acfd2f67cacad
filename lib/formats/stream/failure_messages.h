#pragma once

#include "memlog.pb.h"
#include "model/failure.h"

namespace mlog {

Failure to_failure(const ::memlog::AllocationFailure& message);
RaisedError to_raised_error(const ::memlog::FailedTensor& message);
MemoryWarning to_memory_warning(const ::memlog::HarmlessWarning& message);

}  // namespace mlog

#pragma once

#include "memlog.pb.h"
#include "model/failure.h"

namespace mlog {

void fill_failure(const Failure& failure, ::memlog::AllocationFailure& message);
void fill_error(const RaisedError& error, ::memlog::FailedTensor& message);
void fill_warning(const MemoryWarning& warning, ::memlog::HarmlessWarning& message);

}  // namespace mlog

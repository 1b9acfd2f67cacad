#pragma once

#include <vector>

#include "replay/ledger.h"

namespace mlog {

// Gives the error that a kernel raised to the failure that caused it. Returns false if the log has no such failure.
bool attach_to_failure(FailedTensor& tensor, std::vector<LoggedFailure>& failures);

// Notes where the replay stood at a failure, and what was live.
void place_failure(size_t number, AllocatorId allocator, const Ledger& ledger, LoggedFailure& logged);

}  // namespace mlog

#pragma once

#include <vector>

#include "model/logged_failure.h"

namespace mlog {

// Gives the error that a kernel raised to the failure that caused it. Returns false if the log has no such failure.
bool attach_to_failure(FailedTensor& error, std::vector<LoggedFailure>& failures);

// Without a dump, the error is all that is known of a failure.
Failure failure_behind(const FailedTensor& error);

}  // namespace mlog

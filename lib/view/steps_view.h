#pragma once

#include "view/subject.h"

namespace mlog {

Document steps_document(const Subject& subject, const Selection& selection, const RowOptions& rows, bool calls);

// A sentence on where the steps came from.
std::string describe_step_source(const Run& run);

}  // namespace mlog

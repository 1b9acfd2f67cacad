#pragma once

#include "view/subject.h"

namespace mlog {

// With steps selected, the subject's run must have been replayed with their window.
Document peak_document(const Subject& subject, const Selection& selection, const RowOptions& rows, bool single_buffers);

}  // namespace mlog

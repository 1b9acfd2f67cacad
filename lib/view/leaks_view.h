#pragma once

#include "analyze/leaks.h"
#include "view/subject.h"

namespace mlog {

Document leaks_document(const Subject& subject, const Selection& selection, const RowOptions& rows,
                        bool single_buffers);

// Says in words whether there is a leak.
Paragraph leak_finding(const Run& run, const Selection& selection, const Leaks& leaks);
// "hidden/matmul (hidden/Relu) keeps 256 KiB more each step (12.3 MiB so far)".
std::string describe_growth(const Run& run, const LeakSite& site);

}  // namespace mlog

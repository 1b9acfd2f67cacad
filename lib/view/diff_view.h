#pragma once

#include "analyze/comparison.h"
#include "view/subject.h"

namespace mlog {

// `before` and `after` name the two sides in sentences.
Document diff_document(Comparison comparison, const std::string& before, const std::string& after,
                       const RowOptions& rows);

}  // namespace mlog

// The one table of warnings: each one's code, what was seen, and the remedy.
#pragma once

#include <string>
#include <string_view>

#include "model/warning.h"

namespace mlog {

struct WarningEntry {
  std::string_view code;     // Scripts depend on it.
  std::string usual_detail;  // For a warning without particulars. Empty where a reader's defect has the words.
  std::string_view advice;   // What it means for the figures, and the remedy.
};

WarningEntry look_up_warning(const Warning& warning);

}  // namespace mlog

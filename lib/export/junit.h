#pragma once

#include <span>

#include "io/output.h"
#include "view/check_view.h"

namespace mlog {

// A case for each rule and file: `failure` for a broken budget, `error` for a log that cannot be judged.
void write_junit(std::span<const FileCheck> files, Output& output);

}  // namespace mlog

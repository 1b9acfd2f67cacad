// The JSON file of `check --save-baseline`. People commit it, so every later version must read it.
#pragma once

#include <optional>
#include <string>

#include "io/byte_source.h"
#include "io/output.h"
#include "model/baseline.h"

namespace mlog {

void write_baseline(const Baseline& baseline, Output& output);

// Nothing if the source is not a baseline file, and so may be a log. Throws Error if it is a damaged one.
std::optional<Baseline> read_baseline(std::unique_ptr<ByteSource> source, const std::string& name);

bool begins_as_baseline(std::string_view head);

}  // namespace mlog

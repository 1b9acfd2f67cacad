// The record that ends a large stream: another, much shorter stream, which a replay can read in place of the whole.
// Its last bytes say where it begins, so a reader need not look at any other record to find it.
#pragma once

#include <optional>
#include <string>

#include "io/input.h"

namespace mlog {

// To be added to `file`, with its length. Nothing if it would be too long for a record.
std::optional<std::string> overview_record(const Input& file, std::string stream);

// The stream in it. Nothing unless it is the last record of a file, all before it is as it was, and it was made by
// today's rules.
std::optional<std::string> find_overview(const Input& file);

}  // namespace mlog

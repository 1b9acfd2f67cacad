// Whoever writes a large stream replays it once, and ends it with what that came to: a fold of each whole process. The
// records all stay. A question that is not about single events then takes no longer than checking that they have.
#pragma once

#include <optional>
#include <string>

#include "io/input.h"
#include "io/output.h"

namespace mlog {

// The record to add to the file. Nothing where one fold cannot say all that the records do.
std::optional<std::string> make_overview(const Input& file);

// Ends the stream with one, if that is a large, uncompressed file, and then has no more than `most` bytes.
void add_overview(Output& stream, Bytes most);

}  // namespace mlog

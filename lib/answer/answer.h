// A view describes one command's answer once, for all formats.
#pragma once

#include <string>

#include "answer/warning_words.h"
#include "render/document.h"
#include "session/selection.h"

namespace mlog {

struct Answer {
  Fields fields;
  TablePtr csv;
  Page page;
  FileWarnings warnings;
};

// Those of a run's warnings that bear on the selected allocators.
FileWarnings warnings_about(const Warnings& warnings, const Selection& selection);

// "Next: memlog leaks run.pb".
std::string suggest_command(const std::string& command);

// A command's JSON: its own fields, between the version and the warnings.
Fields json_of(Fields fields, const FileWarnings& warnings);
Document to_document(const Answer& answer);

}  // namespace mlog

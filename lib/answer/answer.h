// What a question gives back. It is described once, and render/ writes it in any of the four formats.
#pragma once

#include <string>

#include "model/warning.h"
#include "render/document.h"

namespace mlog {

struct Answer {
  Fields fields;
  TablePtr csv;
  Page page;
  Warnings warnings;
};

// "Next: memlog leaks run.pb".
std::string suggest_command(const std::string& command);

// A command's JSON: its own fields, between the version and the warnings.
Fields json_of(Fields fields, const Warnings& warnings);
Document to_document(const Answer& answer);

}  // namespace mlog

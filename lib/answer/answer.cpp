#include "answer/answer.h"

#include "answer/warning_words.h"

namespace mlog {

std::string suggest_command(const std::string& command) { return "Next: " + command; }

Fields json_of(Fields fields, const Warnings& warnings) {
  constexpr int64_t kSchemaVersion = 1;
  fields.emplace(fields.begin(), "schema_version", kSchemaVersion);
  fields.emplace_back("warnings", warnings_table(warnings));
  return fields;
}

Document to_document(const Answer& answer) {
  return {json_of(answer.fields, answer.warnings), answer.csv, answer.page, serious_warning_lines(answer.warnings)};
}

}  // namespace mlog

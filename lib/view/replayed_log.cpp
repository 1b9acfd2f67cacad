#include "view/replayed_log.h"

#include <fmt/format.h>

#include "base/text.h"

namespace mlog {

std::string ReplayedLog::title() const {
  if (run.process_count == 1) return name;
  return fmt::format("process {} of {}", run.process, name);
}

std::optional<int64_t> ReplayedLog::process() const {
  if (run.process_count == 1 && !run.inside.has_agent) return std::nullopt;
  return run.process;
}

std::string ReplayedLog::command(std::string_view verb, std::string_view options) const {
  if (options.empty()) return fmt::format("memlog {} {}", verb, arguments);
  return fmt::format("memlog {} {} {}", verb, arguments, options);
}

std::string path_in_command(const std::string& path) {
  if (path == "-") return "FILE";
  return shell_word(path);
}

}  // namespace mlog

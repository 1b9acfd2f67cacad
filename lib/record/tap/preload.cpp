// For a launcher that sets PYTHONPATH itself, as in `PYTHONPATH=. python train.py`. `record` then names this library in
// LD_PRELOAD, and it adds the agent's folder in each Python, just before that reads the variable. Elsewhere it does
// nothing.
#include <cerrno>
#include <cstdlib>

#include "record/tap/bare_text.h"

namespace mlog {
namespace {

[[gnu::constructor]] void add_agent_to_search_path() {
  const char* libraries = std::getenv("LD_PRELOAD");
  if (libraries == nullptr || !std::string_view(program_invocation_short_name).starts_with("python")) return;
  const size_t end = std::string_view(libraries).find("/memlog_agent/preload.bin");
  if (end == std::string_view::npos) return;
  const std::string_view before = head_of(libraries, end);
  const char* others = std::getenv("PYTHONPATH");
  HeldText path;
  bool is_whole = path.append(tail_of(before, before.find_last_of(": ") + 1));
  if (others != nullptr && *others != '\0') is_whole = is_whole && path.append(":") && path.append(others);
  constexpr char kEnd = '\0';
  if (is_whole && path.append({&kEnd, 1})) ::setenv("PYTHONPATH", path.view().data(), 1);
  path.clear();
}

}  // namespace
}  // namespace mlog

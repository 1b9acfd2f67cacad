#include "record/transport.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/pattern.h"
#include "base/sizes.h"
#include "base/system.h"
#include "base/text.h"

namespace mlog {
namespace {

std::filesystem::path find_program(const std::string& name) {
  if (contains(name, "/")) return name;
  for (std::string_view folders = environment_variable("PATH"); !folders.empty();) {
    std::filesystem::path path = std::filesystem::path(take_until(folders, ':')) / name;
    if (::access(path.c_str(), X_OK) == 0) return path;
  }
  return name;
}

// Of a shell's script, all but its comments. Of another script, the line that names its interpreter.
std::string launching_text_of(const std::filesystem::path& file, bool is_given_to_shell) {
  static const Pattern for_a_shell(R"(^#!.*\b(ba|da|k|z)?sh\b)");
  static const Pattern comment(R"((?m)^\s*#.*$)");
  std::error_code error;
  // Reading a pipe would take it from the job.
  if (!std::filesystem::is_regular_file(file, error) || std::filesystem::equivalent(file, "/dev/stdin", error))
    return "";
  std::string text(64 * kKiB, '\0');
  text.resize(static_cast<size_t>(std::ifstream(file).read(text.data(), std::ssize(text)).gcount()));
  if (for_a_shell.found_in(text) || (is_given_to_shell && !text.starts_with("#!")))
    return comment.replace_all(text, "");
  if (!text.starts_with("#!")) return "";
  return text.substr(0, text.find('\n'));
}

// Whether it would drop our PYTHONPATH, or lose a default of its own to it.
bool sets_search_path(std::string_view launch) {
  static const Pattern has_default(R"(\$\{PYTHONPATH:?[-=][^}]|\bPYTHONPATH *\?=|-z "?\$\{?PYTHONPATH\b)");
  static const Pattern setting(R"(\bPYTHONPATH( *:?=)|\b(unset|env +-u) +PYTHONPATH\b)");
  static const Pattern keeps_old(R"(\$[{(]?PYTHONPATH\b)");
  if (has_default.found_in(launch)) return true;
  while (!launch.empty()) {
    const std::string_view line = take_until(launch, '\n');
    if (setting.found_in(line) && !keeps_old.found_in(line)) return true;
  }
  return false;
}

}  // namespace

std::string describe_launch(const std::vector<std::string>& command) {
  static const Pattern shell(R"((^|/)(ba|da|k|z)?sh$)");
  static const Pattern python(R"((^|/)python[\d.]*$)");
  std::error_code error;
  const std::filesystem::path program = find_program(command.front());
  std::vector<std::string> words{command.front()};
  std::string scripts = std::filesystem::canonical(program, error).filename();
  scripts += "\n" + launching_text_of(program, false);
  if (program.filename() == "make") scripts += "\n" + launching_text_of("Makefile", true);
  bool is_for_shell = shell.found_in(command.front());
  bool is_for_python = python.found_in(command.front());
  for (size_t i = 1; i < command.size(); ++i) {
    const std::string& word = command[i];
    words.push_back(word);
    // The agent sees to whatever a Python starts.
    if (is_for_python && (word == "-c" || word.ends_with(".py"))) break;
    if (is_for_shell || word.ends_with(".sh")) scripts += "\n" + launching_text_of(word, true);
    is_for_shell = shell.found_in(word) || (is_for_shell && word.starts_with('-'));
    is_for_python = is_for_python || python.found_in(word);
  }
  return fmt::format("{}\n{}", fmt::join(words, " "), scripts);
}

Transport choose_transport(std::string_view launch, bool can_preload) {
  static const Pattern redirects_python(R"re(((?i:python)[\d.})"]* |pytest )([^\n;]|\\\n)*(2>|&>|\|&))re");
  static const Pattern names_python(R"((?i)python|pytest|jupyter|pyenv|\.py\b|\.ipynb\b)");
  static const Pattern keeps_agent_out(
      R"((?i:python)[\d.}"]*( +-[WX] +\S+| +-[a-zA-Z]+)* +-[bBdOPqsuv]*[IES])"  // It ignores PYTHONPATH, or `site`.
      R"(|python(2|3\.[0-7])\b)"
      R"(|\b(srun|ssh) |\b(mpirun|mpiexec|horovodrun) .*-(H|hosts?|hostfile|machinefile)\b)");  // On other hosts.
  const bool keeps_out = keeps_agent_out.found_in(launch);
  if (sets_search_path(launch)) {
    const bool preload_works = can_preload && !keeps_out && !contains(launch, "LD_PRELOAD");
    return preload_works ? Transport::kPreloadedChannels : Transport::kStandardError;
  }
  // If its standard error is redirected, its log would not come to us, but fill a file of the user's.
  if (redirects_python.found_in(launch) || (names_python.found_in(launch) && !keeps_out)) return Transport::kChannels;
  return Transport::kBoth;
}

}  // namespace mlog

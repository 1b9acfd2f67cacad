#include "record/launch.h"

#include <fmt/format.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <fstream>
#include <map>

#include "base/pattern.h"
#include "base/sizes.h"
#include "base/system.h"
#include "base/text.h"
#include "render/document.h"
#include "tf/device.h"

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

Bytes machine_memory() {
  struct sysinfo machine {};
  if (::sysinfo(&machine) != 0) return 0;
  return static_cast<Bytes>((machine.totalram + machine.totalswap) * machine.mem_unit);
}

// The values are JSON already. nlohmann::json would add a quarter to this folder's compile time.
using JsonMembers = std::map<std::string, std::string>;

std::string json_object(const JsonMembers& members) {
  std::vector<std::string> texts;
  for (const auto& [name, value] : members) texts.push_back(json_string(name) + ":" + value);
  return fmt::format("{{{}}}", joined(texts, ","));
}

std::string json_array(const std::vector<std::string>& values) { return fmt::format("[{}]", joined(values, ",")); }

// One for each Device, in their order. The agent picks, since the script may yet hide the GPUs or choose their
// allocator.
std::string plans_for_agent(const LoggingOptions& options) {
  std::vector<std::string> plans;
  for (const Device device : {Device::kCpu, Device::kGpu, Device::kUntracedGpu}) {
    const LoggingPlan plan = plan_logging(options, device);
    JsonMembers modules;
    for (const auto& [module, level] : plan.modules) modules[module] = std::to_string(level);
    plans.push_back(json_object({{"modules", json_object(modules)}, {"cpu_bfc", fmt::format("{}", plan.cpu_bfc)}}));
  }
  return json_array(plans);
}

// For the processes that have no agent.
void switch_logging_on(Environment& job, const RecordingOptions& options, const JobSetup& setup) {
  job = with_memory_logging(job, plan_logging(options.logging, current_device()), machine_memory());
  // These flags cost a launcher its own default for the variable, so it takes --no-agent to set them.
  if (!setup.xla_dump || options.agent) return;
  std::string& flags = job[std::string(kXlaFlagsVariable)];
  flags = std::string(trim(flags + " " + setup.xla_dump->added_flags));
}

// For each variable that differs, our value and the user's. Null stands for none.
std::string changes_between(const Environment& users, const Environment& job) {
  JsonMembers changes;
  for (const auto& [name, value] : job) {
    if (!users.contains(name)) changes[name] = json_array({json_string(value), "null"});
  }
  for (const auto& [name, value] : users) {
    if (job.contains(name) && job.at(name) == value) continue;
    changes[name] = json_array({job.contains(name) ? json_string(job.at(name)) : "null", json_string(value)});
  }
  return json_object(changes);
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
  return fmt::format("{}\n{}", joined(words, " "), scripts);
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

Environment job_environment(const Environment& users, const RecordingOptions& options, const JobSetup& setup) {
  Environment job = users;
  if (!setup.relayed.empty()) switch_logging_on(job, options, setup);
  const std::string changes = changes_between(users, job);
  // A step marker that waits in Python's buffer would arrive after the records of its step.
  if (options.step_marker) job["PYTHONUNBUFFERED"] = "1";
  if (!setup.agent) return job;

  if (setup.agent->preload) {
    // Last, since some libraries must be the first.
    std::string& libraries = job["LD_PRELOAD"];
    libraries += (libraries.empty() ? "" : ":") + setup.agent->preload->string();
  } else {
    // The slash tells the agent that a launcher's `$PYTHONPATH:src` would have begun with an empty entry.
    std::string& search_path = job["PYTHONPATH"];
    search_path.insert(0, setup.agent->folder.string() + (search_path.empty() ? "/" : ":"));
  }
  job["MEMLOG_SOCKET"] = setup.agent->socket;
  std::vector<std::string> relayed;
  for (const struct stat& file : setup.relayed) relayed.push_back(fmt::format("[{},{}]", file.st_dev, file.st_ino));
  const bool dumps_to_users_folder = setup.xla_dump && setup.xla_dump->is_users_folder;
  job["MEMLOG_LOGGING"] = json_object({
      {"plans", plans_for_agent(options.logging)},
      {"cpu_pool_mib", std::to_string(cpu_pool_limit_for(machine_memory()) / kMiB)},
      {"ordered_with", options.step_marker ? json_array(relayed) : "[]"},
      {"has_step_limit", options.stop_after && !options.step_marker ? "true" : "false"},
      {"xla_flags", json_string(setup.xla_dump ? setup.xla_dump->added_flags : "")},
      {"users_xla_folder", json_string(dumps_to_users_folder ? setup.xla_dump->folder : "")},
  });
  job.erase("MEMLOG_RELAY");
  if (relayed.empty()) return job;
  // A Python that does load the agent takes back what was done for those that do not.
  job["MEMLOG_RELAY"] =
      json_object({{"changes", changes}, {"standard_error", options.step_marker ? "null" : relayed.front()}});
  return job;
}

}  // namespace mlog
